-- The views of pg_catalog. A name in brackets is one of the tables in tables.rs, or a value in session.rs.
-- A view is planned anew for each use, so it has only the columns that tools read.
-- The oids are PostgreSQL's: 10 is the owner, 11 pg_catalog, 2200 public, 2 heap and 403 btree.

CREATE VIEW pg_namespace AS
SELECT oid::bigint AS oid, nspname, 10 AS nspowner, NULL::text[] AS nspacl
FROM (VALUES (11, 'pg_catalog'), (2200, 'public'), (13000, 'information_schema')) AS schemas (oid, nspname);

CREATE VIEW pg_class AS
SELECT oid, relname, 2200 AS relnamespace, 0 AS reltype, 0 AS reloftype, 10 AS relowner, relam, 0 AS reltablespace,
  0 AS relpages, (-1)::float8 AS reltuples, 0 AS reltoastrelid, relhasindex, false AS relisshared,
  'p' AS relpersistence, relkind, relnatts, 0 AS relchecks, false AS relhasrules, false AS relhastriggers,
  false AS relhassubclass, false AS relrowsecurity, false AS relforcerowsecurity, true AS relispopulated,
  'd' AS relreplident, false AS relispartition, NULL::text[] AS relacl, NULL::text[] AS reloptions,
  NULL::text AS relpartbound
FROM "(classes)";

-- No column is NOT NULL: a group's key can be NULL.
CREATE VIEW pg_attribute AS
SELECT attrelid, attname, atttypid, -1 AS attstattarget, attlen, attnum, attndims, atttypmod, attstorage,
  '' AS attcompression, false AS attnotnull, false AS atthasdef, '' AS attidentity, '' AS attgenerated,
  false AS attisdropped, true AS attislocal, 0 AS attinhcount, attcollation, NULL::text[] AS attacl,
  NULL::text[] AS attoptions, NULL::text[] AS attfdwoptions
FROM "(attributes)";

CREATE VIEW pg_type AS
SELECT oid, typname, 11 AS typnamespace, 10 AS typowner, typlen, 'b' AS typtype, typcategory, true AS typisdefined,
  ',' AS typdelim, 0 AS typrelid, typelem, typarray, typinput, typstorage, false AS typnotnull, 0 AS typbasetype,
  -1 AS typtypmod, 0 AS typndims, typcollation, NULL::text AS typdefault
FROM "(types)";

CREATE VIEW pg_index AS
SELECT indexrelid, indrelid, indnatts, indnatts AS indnkeyatts, indisprimary AS indisunique,
  false AS indnullsnotdistinct, indisprimary, false AS indisexclusion, true AS indimmediate, false AS indisclustered,
  true AS indisvalid, true AS indisready, true AS indislive, false AS indisreplident, indkey, zeros AS indcollation,
  zeros AS indclass, zeros AS indoption, NULL::text AS indexprs, NULL::text AS indpred
FROM "(indexes)";

-- A primary key has the oid and the name of its index.
CREATE VIEW pg_constraint AS
SELECT indexrelid AS oid, indexname AS conname, 2200 AS connamespace, 'p' AS contype, false AS condeferrable,
  false AS condeferred, true AS convalidated, indrelid AS conrelid, 0 AS contypid, indexrelid AS conindid,
  0 AS conparentid, 0 AS confrelid, ' ' AS confupdtype, ' ' AS confdeltype, ' ' AS confmatchtype, true AS conislocal,
  indkey AS conkey, NULL::int[] AS confkey, NULL::text AS conbin
FROM "(indexes)" WHERE indisprimary;

CREATE VIEW pg_am AS
SELECT oid::bigint AS oid, amname, amtype
FROM (VALUES (2, 'heap', 't'), (403, 'btree', 'i')) AS methods (oid, amname, amtype);

CREATE VIEW pg_database AS
SELECT 5::bigint AS oid, current_database() AS datname, 10 AS datdba, 6 AS encoding, 'c' AS datlocprovider,
  false AS datistemplate, true AS datallowconn, -1 AS datconnlimit, 0 AS dattablespace, 'C' AS datcollate,
  'C' AS datctype, NULL::text AS daticulocale, NULL::text[] AS datacl;

CREATE VIEW pg_roles AS
SELECT current_user AS rolname, false AS rolsuper, true AS rolinherit, false AS rolcreaterole, false AS rolcreatedb,
  true AS rolcanlogin, false AS rolreplication, -1 AS rolconnlimit, NULL::timestamptz AS rolvaliduntil,
  false AS rolbypassrls, NULL::text[] AS rolconfig, 10::bigint AS oid;

CREATE VIEW pg_user AS
SELECT current_user AS usename, 10::bigint AS usesysid, false AS usecreatedb, false AS usesuper, false AS userepl;

CREATE VIEW pg_settings AS
SELECT unnest("(setting names)"()) AS name, unnest("(setting values)"()) AS setting;

CREATE VIEW pg_tables AS
SELECT 'public' AS schemaname, relname AS tablename, current_user AS tableowner, NULL::text AS "tablespace",
  relhasindex AS hasindexes, false AS hasrules, false AS hastriggers, false AS rowsecurity
FROM "(classes)" WHERE relkind = 'r';

CREATE VIEW pg_indexes AS
SELECT 'public' AS schemaname, tablename, indexname, NULL::text AS "tablespace", indexdef FROM "(indexes)";

CREATE VIEW pg_stat_user_tables AS
SELECT oid AS relid, 'public' AS schemaname, relname, NULL::bigint AS n_live_tup FROM "(classes)" WHERE relkind = 'r';
