// The paginated document list, filtered by title, path and category.

import { getJson } from "../api.js";
import { replaceChildren, h } from "../dom.js";
import { formatRelativeTime, formatCount, formatCountWithNoun } from "../format.js";
import { EDITION_NAMES } from "../source-labels.js";
import { renderEmptyState, createLoader } from "../states.js";

const PAGE_SIZE = 15;

export function createDocumentsPanel() {
  let offset = 0;

  const filterInput = h("input.field", {
    type: "search",
    maxlength: 500,
    placeholder: "Filter by title or path",
    "aria-label": "Filter by title or path",
    oninput: () => showPageAt(0),
  });
  const category = h("select.field", { "aria-label": "Category", onchange: () => showPageAt(0) });
  const list = h("div");
  const position = h("span.muted.small", { role: "status" });
  const previousButton = h("button", { onclick: () => showPageAt(offset - PAGE_SIZE) }, "Previous");
  const nextButton = h("button", { onclick: () => showPageAt(offset + PAGE_SIZE) }, "Next");
  const paging = h("div.row", { hidden: true }, previousButton, nextButton);

  const load = createLoader(list, async function fetchPage(signal, { withCategories } = {}) {
    if (withCategories) setCategoryOptions(await getJson("categories", {}, signal));
    const query = {
      text: filterInput.value.trim(),
      category: category.value,
      offset,
      limit: PAGE_SIZE,
    };
    const { total, guides } = await getJson("documents", query, signal);
    if (offset > 0 && guides.length === 0) {
      offset = 0; // this page's documents were deleted
      return fetchPage(signal);
    }
    showPosition(total, guides.length);
    if (total > 0) return h("ul.plain.divided", guides.map(renderDocument));
    return query.text || query.category
      ? renderEmptyState(
          "No document matches",
          "This looks at titles and paths. Ask searches their text.",
        )
      : renderEmptyState(
          "No documents yet",
          "Upload files, or run ",
          h("code", "aem-kb ingest DIRECTORY"),
          ".",
        );
  });

  function setCategoryOptions(names) {
    const selectedCategory = category.value;
    const renderOption = (name) =>
      h("option", { value: name, selected: name === selectedCategory }, name);
    replaceChildren(
      category,
      h("option", { value: "" }, "All categories"),
      names.map(renderOption),
    );
  }

  function showPosition(total, visibleCount) {
    paging.hidden = total <= PAGE_SIZE;
    const range = paging.hidden
      ? ""
      : `${formatCount(offset + 1)}–${formatCount(offset + visibleCount)} of `;
    position.textContent = total > 0 ? range + formatCountWithNoun(total, "document") : "";
    previousButton.disabled = offset === 0;
    nextButton.disabled = offset + visibleCount >= total;
  }

  function showPageAt(start) {
    offset = Math.max(0, start);
    load();
  }

  setCategoryOptions([]);
  const filters = h("div.row.filters", filterInput, category);
  const footer = h("div.row.space-between", position, paging);
  return {
    element: h("section.card.stack", { "aria-label": "Documents" }, filters, list, footer),
    refresh: () => load({ withCategories: true }),
  };
}

function renderDocument({ id, title, path, category, authority, edition, modified_at }) {
  const labels = [
    authority === "vendor" && "Vendor",
    EDITION_NAMES[edition],
    modified_at && formatRelativeTime(modified_at),
    path,
  ];
  const details = h("p.muted.small.one-line", labels.filter(Boolean).join(" · "));
  const name = h("a", { href: `#/knowledge/${id}` }, title);
  return h("li.item", h("div", name, details), h("span.badge.one-line", category));
}
