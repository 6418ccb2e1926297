// Badges for what is unusual about a source or a view.

import { deadLettersLink } from "../address.js";
import { element } from "../parts/dom.js";
import { counted } from "../parts/format.js";
import { badge, stateBadge } from "../parts/labels.js";

/**
 * None if all is well.
 * @param {import("../api/types.js").Relation} relation
 * @param {import("../health/snapshot.js").Snapshot} snapshot
 * @returns {HTMLElement[]}
 */
export function marksOf(relation, snapshot) {
  const view = snapshot.view(relation.name);
  const sink = snapshot.status.sinks?.find((each) => each.view === relation.name);
  const deadLetters = snapshot.deadLetters([relation]);
  const marks = [];
  if (deadLetters > 0) {
    const text = counted(deadLetters, "dead letter");
    marks.push(element("a", { class: "badge bad", href: deadLettersLink(relation) }, text));
  }
  if (sink && sink.state !== "following") marks.push(stateBadge(sink.state, `sink ${sink.state}`));
  if (view?.status && view.status !== "running") marks.push(stateBadge(view.status));
  if (view?.next_revision) marks.push(badge(`building revision ${view.next_revision}`, "warn"));
  if (view?.missing_history?.length) marks.push(badge("missing history", "warn"));
  return marks;
}
