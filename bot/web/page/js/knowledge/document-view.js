// One document, at #/knowledge/ID. Sources with no URL of their own link here.

import { getJson, deleteResource } from "../api.js";
import { createExternalLink, replaceChildren, h, isHttpUrl } from "../dom.js";
import { renderMarkdown } from "../markdown.js";
import { renderSourceLabels } from "../source-labels.js";
import { renderEmptyState, renderErrorState, createLoader } from "../states.js";

const INITIAL_CHARACTERS = 300_000; // rendering megabytes at once would freeze the browser

export function createDocumentView(id, canDelete) {
  const actions = h("div");
  const errorContainer = h("div");
  const body = h("article.card.stack");

  const load = createLoader(body, async (signal) => {
    try {
      const guide = await getJson(`documents/${id}`, {}, signal);
      if (body.isConnected) document.title = `${guide.title} · aem-kb`;
      replaceChildren(
        actions,
        canDelete && h("button.danger", { onclick: () => deleteDocument(guide) }, "Delete"),
      );
      return [renderHeader(guide), renderTruncated(stripTitleHeading(guide))];
    } catch (error) {
      if (error.status !== 404) throw error;
      return renderEmptyState(
        "This document is gone",
        "It was deleted or retired, or never existed.",
      );
    }
  });

  async function deleteDocument({ title }) {
    if (!confirm(`Delete “${title}” from the knowledge base?`)) return;
    try {
      await deleteResource(`documents/${id}`);
      location.replace("#/knowledge");
    } catch (error) {
      replaceChildren(errorContainer, renderErrorState(error));
    }
  }

  const toolbar = h(
    "div.row.space-between",
    h("a", { href: "#/knowledge" }, "← All documents"),
    actions,
  );
  const element = h("div.stack.tight.document-view", toolbar, errorContainer, body);
  return { title: "Knowledge", element, onEnter: load };
}

function renderHeader(guide) {
  const { title, category, tags, path, url } = guide;
  return h(
    "header.stack.tight",
    h("h1", { dir: "auto" }, title),
    h(
      "div.row",
      h("span.badge", category),
      tags.map((tag) => h("span.badge", tag)),
      renderSourceLabels(guide),
    ),
    h(
      "p.muted.small",
      path,
      isHttpUrl(url) && [" · ", createExternalLink(url, "Open the original")],
    ),
  );
}

/** Render the first `visibleLength` characters of `text`, with a button that doubles the length. */
function renderTruncated(text, visibleLength = INITIAL_CHARACTERS) {
  const onclick = () => container.replaceWith(renderTruncated(text, visibleLength * 2));
  const showMoreButton =
    text.length > visibleLength && h("p", h("button", { onclick }, "Show more"));
  const container = h(
    "div.stack",
    renderMarkdown(text.slice(0, visibleLength), { hasRelativeLinks: true }),
    showMoreButton,
  );
  return container;
}

function stripTitleHeading({ title, content }) {
  const [firstLine, heading] = content.match(/^\s*# (.*)/) ?? [];
  return heading?.split(" {#")[0].trim() === title ? content.slice(firstLine.length) : content;
}
