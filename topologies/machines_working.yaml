# An aggregate over a changing table: each update takes back what the machine's old row added.
#   viewstream replay topologies/machines_working.yaml machines=topologies/data/machines.jsonl
application: plants
sources:
  machines:
    kind: table
    topic: plant.machines
    key: machine_id
    columns: {machine_id: text, plant: int, status: text}
views:
  working_by_plant: |
    SELECT plant, count(*) AS machines, avg(CASE WHEN status = 'working' THEN 1 ELSE 0 END) AS share_working
    FROM machines GROUP BY plant
tests:
  - name: machines break, move and are scrapped
    steps:
      - {send: machines, key: lathe, value: {plant: 1, status: working}}
      - {send: machines, key: press, value: {plant: 1, status: working}}
      - {send: machines, key: press, value: {plant: 1, status: broken}}
      - expect:
          working_by_plant: [{plant: 1, machines: 2, share_working: 0.5}]
      - {send: machines, key: press, value: {plant: 2, status: working}}
      - {send: machines, key: lathe, value: null}
      - expect:
          working_by_plant: [{plant: 2, machines: 1, share_working: 1}]
