// The Ask view: a question, its answer, and the explanation of its sources.

import { h } from "../dom.js";
import { createAnswerPanel } from "./answer.js";
import { createExplanationPanel } from "./explanation.js";
import { createPassagesPanel } from "./passages.js";
import { createSearchControls } from "./search-controls.js";

const EXAMPLES = [
  "How do I create a page in AEM?",
  "Who owns /content/site/en/home?",
  "I'm getting a 404 error",
];

export function createAskView(defaultWeight) {
  let request = null; // of the answer that is shown
  let assumedEdition; // of that answer, so that the passages exclude the same documents

  const controls = createSearchControls(defaultWeight, handleControlsChange);
  const passages = createPassagesPanel();
  const explanation = createExplanationPanel(
    controls.weightElement,
    passages.element,
    searchPassages,
  );
  const answer = createAnswerPanel({
    onRerun: rerun,
    onEditionChange: (edition) => ask(removeEditionOption(request.question), edition),
    onReply: (reply) => ask(`${request.question}\n${reply}`, request.edition),
    onAnswer: handleAnswer,
  });
  const rerunButton = h("button", { type: "button", hidden: true, onclick: rerun }, "Answer again");
  const questionInput = h("textarea", {
    rows: 1,
    required: true,
    dir: "auto",
    enterkeyhint: "send",
    "aria-label": "Question",
    placeholder: "Ask about AEM, or paste an address or a log",
    onkeydown(event) {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      questionInput.form.requestSubmit();
    },
  });
  const intro = h(
    "header.intro",
    h("h1", "What do you need to know?"),
    h("p.muted", "Answers come from your team’s guides, page owners and runbooks, with sources."),
  );
  const renderExample = (text) => h("button", { type: "button", onclick: () => ask(text) }, text);
  const examples = h("div.row.examples", EXAMPLES.map(renderExample));

  function ask(question, edition) {
    request = { question, edition, ...controls.getFields() };
    questionInput.value = question;
    intro.hidden = examples.hidden = rerunButton.hidden = true;
    answer.ask(request);
  }

  function rerun() {
    ask(request.question, request.edition);
  }

  function handleAnswer(completeAnswer) {
    explanation.showAnswer(completeAnswer);
    const edition = completeAnswer?.edition ?? request.edition;
    if (completeAnswer && edition === assumedEdition) return;
    assumedEdition = edition;
    searchPassages();
  }

  function handleControlsChange() {
    if (request === null) return;
    const { mode, weight } = controls.getFields();
    rerunButton.hidden = mode === request.mode && weight === request.weight;
    searchPassages();
  }

  function searchPassages() {
    if (!explanation.element.open) return;
    const query = request.question.toWellFormed();
    const fields = { query, edition: assumedEdition, ...controls.getFields() };
    passages.search(fields, controls.getWeight());
  }

  function onsubmit(event) {
    event.preventDefault();
    if (questionInput.value.trim()) ask(questionInput.value.trim());
  }

  const form = h("form.card.question", { onsubmit }, questionInput, h("button.primary", "Ask"));
  const modeRow = h("div.row.space-between", controls.modeElement, rerunButton);
  const parts = [intro, form, modeRow, examples, answer.element, explanation.element];
  return {
    element: h("div.stack", parts),
    onEnter: () => request === null && questionInput.focus(),
  };
}

/** A typed option would override the edition that a button selects. */
function removeEditionOption(question) {
  return question.replace(/(?<!\S)edition:(?:["“„«'‘][^"“”»'’\n]*["“”»'’]|\S+)\s*/gi, "").trim();
}
