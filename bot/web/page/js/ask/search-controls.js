// The three modes and the weight slider.

import { createRadioGroup } from "../radio-group.js";
import { h } from "../dom.js";
import { formatPercent } from "../format.js";

export const MODE_LABELS = { sql: "Exact words", semantic: "Meaning", hybrid: "Both" };
const MODE_HINTS = {
  sql: "Finds your exact words. Best for a code, a name or a path.",
  semantic: "Finds the same idea in other words.",
  hybrid: "Finds your words and the same idea in other words. Best for most questions.",
};

export function createSearchControls(defaultWeight, onchange) {
  const weights = { sql: 0, semantic: 1, hybrid: defaultWeight };
  let mode;

  const modeGroup = createRadioGroup("Search mode", MODE_LABELS, selectMode);
  const modeHint = h("p.muted.small");
  const keywordLabel = h("span.keyword");
  const semanticLabel = h("span.semantic");
  const slider = h("input", {
    type: "range",
    min: 0,
    max: 1,
    step: 0.05,
    "aria-label": "Semantic weight",
    oninput() {
      weights.hybrid = slider.valueAsNumber;
      selectMode("hybrid");
    },
  });

  function showMode(selectedMode) {
    mode = selectedMode;
    modeGroup.select(mode);
    modeHint.textContent = MODE_HINTS[mode];
    slider.value = weights[mode];
    keywordLabel.textContent = `Keyword ${formatPercent(1 - weights[mode])}`;
    semanticLabel.textContent = slider.ariaValueText = `Semantic ${formatPercent(weights[mode])}`;
  }

  function selectMode(selectedMode) {
    showMode(selectedMode);
    onchange();
  }

  showMode("hybrid");
  return {
    modeElement: h("div.row.search-mode", h("span.small", "Search by"), modeGroup.element, modeHint),
    weightElement: h("div.card.search-weight", h("div.blend", keywordLabel, slider, semanticLabel)),
    getWeight: () => weights[mode],
    // The default weight is omitted, so that this page and Slack share cached answers.
    getFields: () =>
      mode === "hybrid" && weights.hybrid !== defaultWeight
        ? { mode, weight: weights.hybrid }
        : { mode },
  };
}
