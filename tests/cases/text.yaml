application: text
sources:
  lines: {format: text, columns: {line: text}}
  levels: {kind: table, format: text, key: tank, columns: {tank: text, level: int}}
views:
  read: SELECT line FROM lines
tests:
  - name: the whole value is the column
    steps:
      - {send: lines, value: ' {"not": json '}
      - {send: lines, raw: "null"}
      - {send: levels, key: a, value: 4}
      - {send: levels, key: b, value: 5}
      - {send: levels, key: b, value: null}
      - {send: levels, key: c, value: 1.9}
      - expect: {read: [{line: ' {"not": json '}, {line: "null"}], levels: [{tank: a, level: 4}]}
        dead_letters: 1
