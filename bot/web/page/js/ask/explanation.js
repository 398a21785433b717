// "Why these sources?": the weight slider, the answer's statistics and the ranked passages.

import { replaceChildren, h } from "../dom.js";
import { formatCountWithNoun, formatDuration, formatPercent } from "../format.js";
import { MODE_LABELS } from "./search-controls.js";

const RANKING_HINT =
  "Your team’s relevant guides come before a vendor’s, and verified guides before others. " +
  "Scores rank passages against each other; they are not probabilities.";

export function createExplanationPanel(weightElement, passagesElement, onOpen) {
  const statistics = h("div.row.statistics");
  const element = h(
    "details.explanation",
    { hidden: true, ontoggle: () => element.open && onOpen() },
    h("summary", "Why these sources?"),
    h("div.stack", h("p.muted.small", RANKING_HINT), statistics, weightElement, passagesElement),
  );

  function showAnswer(answer) {
    element.hidden = answer?.outcome === "needs_clarification";
    replaceChildren(statistics, answer && renderStatistics(answer));
  }

  return { element, showAnswer };
}

function renderStatistics({ cached, mode, weight, model_calls, seconds }) {
  const callCountLabel = model_calls > 0 && formatCountWithNoun(model_calls, "model call");
  return [
    h("span.badge", `${MODE_LABELS[mode]} · ${formatPercent(weight)} semantic`),
    !cached && h("span.badge", "Not from the cache"),
    h("span.badge", [callCountLabel, formatDuration(seconds * 1000)].filter(Boolean).join(" · ")),
  ];
}
