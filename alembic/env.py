"""Runs the migrations, for `aem-kb migrate` and for the alembic command."""

import importlib
import pkgutil

from alembic import context
from sqlalchemy import Connection, update

from kb.app import Application
from kb.core.settings import load_settings
from kb.search.index_version import INDEX_VERSION
from kb.storage import models
from kb.storage.migrations import is_migrated
from kb.storage.models.base import Base
from kb.storage.models.system import KnowledgeBaseState


def should_include_name(name: str | None, object_type: str, _parents: object) -> bool:
    return not (object_type == "table" and str(name).startswith("procrastinate_"))


def run_migrations(connection: Connection) -> None:
    for module in pkgutil.iter_modules(models.__path__, "kb.storage.models."):
        importlib.import_module(module.name)
    context.configure(
        connection,
        target_metadata=Base.metadata,
        include_name=should_include_name,
        compare_server_default=True,
    )
    is_new_database = context.get_context().get_current_revision() is None
    context.run_migrations()
    if is_new_database and is_migrated(connection):  # it has no text that an upgrade must mask
        connection.execute(update(KnowledgeBaseState).values(masking_version=INDEX_VERSION))


if connection := context.config.attributes.get("connection"):
    run_migrations(connection)
else:
    settings = load_settings()
    create_app = Application if settings.database_url else Application.create_with_local_servers
    with create_app(settings).database.transaction() as connection:
        run_migrations(connection)
