# The three best players of each game, by their total points. Points can be lost, too.
#   viewstream replay topologies/leaderboard.yaml scores=topologies/data/scores.jsonl
application: leaderboard
sources:
  scores:
    columns: {game: text, player: text, points: int}
views:
  totals: SELECT game, player, sum(points) AS points FROM scores GROUP BY game, player
  leaderboard:
    sql: |
      SELECT game, row_number() OVER (PARTITION BY game ORDER BY points DESC, player) AS place, player, points
      FROM totals QUALIFY place <= 3
    topic: leaderboard
tests:
  - name: a player who loses points makes room for the next
    steps:
      - {send: scores, value: {game: darts, player: p1, points: 40}}
      - {send: scores, value: {game: darts, player: p2, points: 30}}
      - {send: scores, value: {game: darts, player: p3, points: 20}}
      - {send: scores, value: {game: darts, player: p4, points: 10}}
      - {send: scores, value: {game: darts, player: p1, points: -35}}
      - expect:
          leaderboard:
            - {game: darts, place: 1, player: p2, points: 30}
            - {game: darts, place: 2, player: p3, points: 20}
            - {game: darts, place: 3, player: p4, points: 10}
