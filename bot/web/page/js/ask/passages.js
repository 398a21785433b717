// The passages panel: search results with their keyword and semantic scores.

import { postJson } from "../api.js";
import { replaceChildren, h } from "../dom.js";
import { formatPercent } from "../format.js";
import { renderMarkdown } from "../markdown.js";
import { renderSourceLabels } from "../source-labels.js";
import { renderEmptyState, createLoader } from "../states.js";
import { highlightWords } from "./highlight.js";

const LEADING_HEADING = /^#{1,6} .*\n\n(?=\s*\S)/; // it is shown above the text already
const ANIMATION_OPTIONS = { duration: 250, easing: "ease-out" };
const DEBOUNCE_MS = 40; // dragging the slider fires an event for every step

export function createPassagesPanel() {
  let timer;

  const list = h("div.stack.tight");
  const hint = h("p.muted.small", "Move the slider to rerank them. No model is called.");
  const header = h("div.row.space-between", h("h2", "Passages"), hint);
  const element = h("section.stack.tight.passages", header, list);
  const load = createLoader(list, fetchPassages, animateReordering);

  function search(request, weight) {
    clearTimeout(timer);
    timer = setTimeout(load, DEBOUNCE_MS, request, weight);
  }

  return { element, search };
}

async function fetchPassages(signal, request, weight) {
  const response = await postJson("retrieve", { ...request, highlight: true }, signal);
  const notes = [...response.notes];
  if (response.weight !== weight && !response.degraded) {
    notes.push(
      `An option in the question sets the semantic share to ${formatPercent(response.weight)}.`,
    );
  }
  const bestScore = response.results[0]?.score;
  return [
    notes.map((note) => h("p.notice", note)),
    response.results.map((hit) => renderPassage(hit, bestScore)),
    !bestScore &&
      h("div.card", renderEmptyState("No passage matches", "Try other words, or another mode.")),
  ];
}

function renderPassage(hit, bestScore) {
  const breadcrumbs = [
    hit.category,
    ...hit.heading_path.filter((name) => name !== hit.title),
    hit.place,
  ];
  const title = h("h3", h("a", { href: `#/knowledge/${hit.guide_id}` }, hit.title));
  const words = hit.matched_words;
  return h(
    "article.card.passage",
    { "data-key": `${hit.guide_id} ${hit.text.slice(0, 80)}` },
    highlightWords(
      h("header", title, h("p.muted.small", breadcrumbs.filter(Boolean).join(" › "))),
      words,
    ),
    h("div.row", renderSourceLabels(hit)),
    renderScores(hit, bestScore),
    highlightWords(renderMarkdown(hit.markdown.replace(LEADING_HEADING, "")), words),
  );
}

/** Bars are scaled to `bestScore`, because a score only orders hits and is not a percentage. */
function renderScores({ score, score_parts: [keyword, semantic] }, bestScore) {
  const renderScorePart = (label, value) =>
    h(
      `div.${label.toLowerCase()}`,
      h("dt", label),
      h("dd.bar", { "--ratio": Math.max(0, value) / bestScore, "aria-hidden": "true" }),
      h("dd", value.toFixed(3)),
    );
  const total = h("div.total", h("dt", "Score"), h("dd", score.toFixed(3)));
  return h(
    "dl.scores",
    renderScorePart("Keyword", keyword),
    renderScorePart("Semantic", semantic),
    total,
  );
}

/** Replace the children of `list`, animating each remaining passage to its new position. */
function animateReordering(list, content) {
  const listCards = () => [...list.querySelectorAll(".passage")];
  const previousOffsets = new Map(listCards().map((card) => [card.dataset.key, card.offsetTop]));
  replaceChildren(list, content);
  if (matchMedia("(prefers-reduced-motion)").matches) return;
  for (const card of listCards()) {
    const distance = previousOffsets.get(card.dataset.key) - card.offsetTop;
    const isNew = Number.isNaN(distance);
    card.animate(
      isNew ? { opacity: [0, 1] } : { translate: [`0 ${distance}px`, "0 0"] },
      ANIMATION_OPTIONS,
    );
  }
}
