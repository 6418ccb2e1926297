// The page that lists the views, beside the one that is open.

import { badge, element, empty, notice, progress, show, stateBadge } from "./dom.js";
import { rowBrowser } from "./row_browser.js";

export const viewLink = (name) => `#/views/${encodeURIComponent(name)}`;

export function viewsPage(signal, wanted) {
  const list = element("nav", { class: "view-list", "aria-label": "Views" });
  const [about, rows] = [element("div"), element("div")];
  let [opened, closer] = [null, new AbortController()];
  return {
    node: element("section", { class: "views" }, list, element("div", {}, about, rows)),
    update(snapshot) {
      const views = snapshot.views.toSorted((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
      const view = wanted ? views.find(({ name }) => name.toLowerCase() === wanted.toLowerCase()) : views[0];
      const link = ({ name, kind }) =>
        element(
          "a",
          { href: viewLink(name), "aria-current": name === view?.name && "page" },
          element("span", {}, name),
          element("small", {}, kind),
        );
      show(list, views.map(link));
      show(
        about,
        view ? describe(view) : empty(wanted ? `There is no view “${wanted}”` : "There are no views to read"),
      );
      // A change of topology can give the view other columns while it is open.
      const shape = JSON.stringify(view && [view.name, view.kind, view.columns, view.key, view.revision]);
      if (shape === opened) return;
      closer.abort();
      [opened, closer] = [shape, new AbortController()];
      rows.replaceChildren(view ? rowBrowser(view, AbortSignal.any([signal, closer.signal])) : "");
    },
  };
}

function describe({ name, kind, status, topic, revision, next_revision, backfill, missing_history }) {
  const marks = [badge(kind), revision > 1 && badge(`revision ${revision}`), stateBadge(status)];
  const published = topic && element("span", { class: "quiet" }, "published to ", element("code", {}, topic));
  const scanning = backfill?.scanning.length > 0 && `, and reading ${backfill.scanning.join(", ")}`;
  const building = next_revision ? `Building revision ${next_revision}: ` : "Backfilling: ";
  return [
    element("div", { class: "heading" }, element("h1", {}, name), marks, published),
    backfill && notice("warn", building, progress("Backfill", backfill), scanning),
    missing_history?.length > 0 &&
      notice("warn", `The first records of ${missing_history.join(", ")} were gone before this view was built.`),
  ];
}
