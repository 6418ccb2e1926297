// SQL's words, and the quoting of names and text.

/** Those that the editor offers and colours. PostgreSQL's own list has hundreds that are usual names of columns. */
export const KEYWORDS = `all and any array as asc between by case cast cross cube current_date desc distinct else end
  except exists explain false fetch filter from full group grouping having ilike in inner intersect interval is join
  lateral left like limit natural not null nulls offset on or order outer over partition qualify right rollup select
  then true union unnest using values when where window with within`.split(/\s+/);

/** @param {string} name */
export function identifier(name) {
  const isPlain = /^[a-z_][a-z_\d]*$/.test(name) && !KEYWORDS.includes(name) && name !== "user";
  return isPlain ? name : `"${name.replaceAll('"', '""')}"`;
}

/** @param {string} text */
export const literal = (text) => `'${text.replaceAll("'", "''")}'`;
