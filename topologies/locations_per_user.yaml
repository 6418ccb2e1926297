# The distinct places from which each user has logged in, in order of first visit.
#   viewstream replay topologies/locations_per_user.yaml logins=topologies/data/logins.jsonl
application: logins
sources:
  logins:
    key: userId
    columns:
      userId: text
      location: struct<city text, country text>
views:
  locations_by_user: |
    SELECT userId, count(DISTINCT location) AS locations, array_agg(DISTINCT location.city) AS cities
    FROM logins GROUP BY userId
tests:
  - name: a place counts once
    steps:
      - {send: logins, key: u1, value: {location: {city: Porto, country: PT}}}
      - {send: logins, key: u1, value: {location: {city: Accra, country: GH}}}
      - {send: logins, key: u1, value: {location: {city: Porto, country: PT}}}
      - expect:
          locations_by_user: [{userId: u1, locations: 2, cities: [Porto, Accra]}]
