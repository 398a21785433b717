// The badges that say how far a document can be trusted, and to which edition it applies.

import { h } from "./dom.js";
import { formatDate } from "./format.js";

export const EDITION_NAMES = { 6.5: "AEM 6.5", cloud: "AEM as a Cloud Service" };

/** Label a citation, a passage or a document. Whatever is unknown is omitted. */
export function renderSourceLabels(source) {
  const { kind = "guide", title, authority, edition, verified_by, verified_at } = source;
  const editionName = EDITION_NAMES[edition];
  return [
    kind === "error_guide" && h("span.badge.busy", "Team runbook"),
    kind === "guide" && authority === "team" && h("span.badge.busy", "Team guide"),
    kind === "guide" && authority === "vendor" && h("span.badge", "Vendor documentation"),
    editionName && !title.includes(editionName) && h("span.badge", editionName),
    verified_by && h("span.badge.good", `Verified by ${verified_by}, ${formatDate(verified_at)}`),
    source.modified_at && h("span.muted.small", `updated ${formatDate(source.modified_at)}`),
  ];
}
