# The least and greatest elements of arrays of any type, conditions within conditions, and the ends of a double's range.
application: extremes
sources:
  lists: {columns: {id: int, words: array<text>, flags: array<boolean>, pairs: "array<struct<k text, v int>>"}}
  numbers: {columns: {n: int}}
views:
  ends: |
    SELECT id, array_min(words) AS first_word, array_max(words) AS last_word, array_min(flags) AS every_flag,
      array_max(flags) AS some_flag, array_max(pairs) AS last_pair
    FROM lists
  chosen: |
    SELECT n,
      CASE WHEN CASE WHEN CASE WHEN n > 0 THEN n END > 1 THEN n END > 2 THEN 6 / n WHEN n = 0 THEN 0 ELSE -1 END AS v
    FROM numbers
  edges: SELECT ceil(avg(n))::text AS zero, round(asinh(min(n) * 1e308)) AS logarithm FROM numbers
  inverse: SELECT atanh(min(n) / 1.005::float8) + atanh(-min(n) / 1.005::float8) AS zero FROM numbers
tests:
  - name: an average that is rounded up to zero has no sign, asinh does not overflow, and atanh is odd
    steps:
      - {send: numbers, value: {n: -1}}
      - {send: numbers, value: {n: 0}}
      - {expect: {edges: [{zero: "0", logarithm: -710}], inverse: [{zero: 0}]}}
  - name: array_min and array_max pass over NULL elements
    steps:
      - {send: lists, value: {id: 1, words: [b, null, ab, B], flags: [true, null, false], pairs: [{k: a, v: 10}, {k: a, v: 9}, null]}}
      - {send: lists, value: {id: 2, words: [], flags: [null]}}
      - expect:
          ends:
            - {id: 1, first_word: B, last_word: b, every_flag: false, some_flag: true, last_pair: {k: a, v: 10}}
            - {id: 2, first_word: null, last_word: null, every_flag: null, some_flag: null, last_pair: null}
  - name: a CASE within the conditions of others evaluates only the branch that is taken
    steps:
      - {send: numbers, value: {n: 3}}
      - {send: numbers, value: {n: 2}}
      - {send: numbers, value: {n: 0}}
      - {send: numbers, value: {n: null}}
      - {expect: {chosen: [{n: 3, v: 2}, {n: 2, v: -1}, {n: 0, v: 0}, {n: null, v: -1}]}, dead_letters: 0}
