// The SQL editor. This file is loaded only by its page, since CodeMirror is most of the console's size.

import {
  acceptCompletion,
  autocompletion,
  bracketMatching,
  closeCompletion,
  Decoration,
  defaultKeymap,
  EditorView,
  HighlightStyle,
  history,
  historyKeymap,
  keymap,
  lineNumbers,
  placeholder,
  StateEffect,
  StateField,
  syntaxHighlighting,
  tags,
} from "../vendor/codemirror.js";
import { completions, DIALECT } from "./completion.js";

const THEME = EditorView.theme({
  "&": { maxHeight: "45vh" },
  "&.cm-focused": { outline: "none" },
  ".cm-scroller": { font: "13px / 1.6 var(--mono)" },
  ".cm-content": { minHeight: "130px", padding: "10px 0", caretColor: "var(--text)" },
  ".cm-gutters": { minWidth: "30px", border: "0", background: "none", color: "var(--quiet)" },
  ".cm-placeholder": { color: "var(--quiet)" },
  ".cm-tooltip": { border: "1px solid var(--edge)", background: "var(--card)" },
  ".cm-tooltip.cm-tooltip-autocomplete > ul": { fontFamily: "var(--mono)" },
  ".cm-tooltip.cm-tooltip-autocomplete > ul > li[aria-selected]": { background: "var(--accent)", color: "var(--card)" },
  ".mistake": { background: "var(--bad-wash)", textDecoration: "underline wavy var(--bad)" },
});

const COLOURS = HighlightStyle.define([
  { tag: tags.keyword, color: "var(--source)" },
  { tag: [tags.typeName, tags.standard(tags.name)], color: "var(--accent)" },
  { tag: [tags.string, tags.number, tags.bool, tags.null], color: "var(--warn)" },
  { tag: tags.comment, color: "var(--quiet)" },
]);

const setMistake = StateEffect.define();

/** Marks the place of the last error, until the text is edited. */
const MISTAKE = StateField.define({
  create: () => Decoration.none,
  /** @type {(marks: unknown, transaction: any) => unknown} */
  update(marks, { effects, docChanged }) {
    const effect = effects.find((/** @type {any} */ each) => each.is(setMistake));
    if (effect) return Decoration.set(Decoration.mark({ class: "mistake" }).range(effect.value.from, effect.value.to));
    return docChanged ? Decoration.none : marks;
  },
  provide: (/** @type {unknown} */ field) => EditorView.decorations.from(field),
});

/**
 * Left to itself, Chromium gives text that is typed over a selection an inline style, and the policy reports that.
 * @param {InputEvent} event
 * @param {any} view
 */
function typeOverSelection({ inputType, data }, view) {
  if (inputType !== "insertText" || data === null || view.state.selection.main.empty) return false;
  view.dispatch(view.state.replaceSelection(data), { userEvent: "input.type", scrollIntoView: true });
  return true;
}

/**
 * The word or symbol at an offset, or the last one if the text ends there.
 * @param {string} text
 * @param {number} offset
 */
function tokenAt(text, offset) {
  const from = offset < text.trimEnd().length ? offset : Math.max(text.search(/\S+\s*$/), 0);
  const [token = ""] = /^(?:"[^"]*"|'[^']*'|[\p{L}\d_.]+|.)/su.exec(text.slice(from)) ?? [];
  return { from, to: from + token.length };
}

/**
 * @param {HTMLElement} host
 * @param {{tables: () => import("../api/types.js").View[], run: () => void, edited: () => void}} page
 */
export function createEditor(host, { tables, run, edited }) {
  function runNow() {
    closeCompletion(view);
    run();
    return true;
  }

  // In a shadow root CodeMirror adopts its style sheet. Elsewhere it adds a style element, which the policy forbids.
  const root = host.attachShadow({ mode: "open" });
  const keys = [
    { key: "Mod-Enter", run: runNow },
    { key: "Tab", run: acceptCompletion },
  ];
  const view = new EditorView({
    root,
    parent: root,
    extensions: [
      keymap.of([...keys, ...defaultKeymap, ...historyKeymap]),
      history(),
      lineNumbers(),
      bracketMatching(),
      placeholder("SELECT …"),
      autocompletion({ override: completions(tables), icons: false }),
      syntaxHighlighting(COLOURS),
      DIALECT.language,
      THEME,
      MISTAKE,
      EditorView.lineWrapping,
      EditorView.domEventHandlers({ beforeinput: typeOverSelection }),
      EditorView.contentAttributes.of({ "aria-label": "Query" }),
      EditorView.updateListener.of((/** @type {{docChanged: boolean}} */ update) => update.docChanged && edited()),
    ],
  });
  return {
    /** @returns {string} */
    text: () => view.state.doc.toString(),
    /** @param {string} text */
    setText(text) {
      if (text !== this.text()) view.dispatch({ changes: { from: 0, to: view.state.doc.length, insert: text } });
    },
    /** @param {number} offset */
    pointAt(offset) {
      const token = tokenAt(this.text(), offset);
      const effects = token.to > token.from ? [setMistake.of(token)] : [];
      view.dispatch({ effects, selection: { anchor: offset }, scrollIntoView: true });
    },
    focus: () => view.focus(),
    destroy: () => view.destroy(),
  };
}
