// The sources panel: each source with its document count and its last sync.

import { getJson } from "../api.js";
import { h } from "../dom.js";
import { formatRelativeTime, formatCountWithNoun } from "../format.js";
import { EDITION_NAMES } from "../source-labels.js";
import { createLoader } from "../states.js";

export function createSourcesPanel() {
  const list = h("div");
  const refresh = createLoader(list, async (signal) => {
    const sources = mergeUploadSources(await getJson("sources", {}, signal));
    return sources.length > 0
      ? h("ul.plain.divided", sources.map(renderSource))
      : h("p.muted.small", "Folders, sites and Confluence spaces appear here.");
  });
  return { element: h("section.card.stack.tight", h("h2", "Sources"), list), refresh };
}

/** The server stores each upload as a separate source; the page shows them as one. */
function mergeUploadSources(sources) {
  const isUpload = (source) => source.name.startsWith("upload-") && !source.location;
  const guides = sources.filter(isUpload).reduce((sum, source) => sum + source.guides, 0);
  const otherSources = sources.filter((source) => !isUpload(source));
  return guides > 0 ? [...otherSources, { name: "Uploads", kind: "upload", guides }] : otherSources;
}

function renderSource({ name, kind, guides, authority, edition, synced_at, error }) {
  const details = [
    formatCountWithNoun(guides, "document"),
    authority === "vendor" && "Vendor",
    EDITION_NAMES[edition],
    synced_at && formatRelativeTime(synced_at),
  ];
  return h(
    "li",
    h("div.item", h("div.one-line", { title: name }, name), h("span.badge", kind)),
    h("p.muted.small", details.filter(Boolean).join(" · ")),
    error && h("p.error-message.small", error),
  );
}
