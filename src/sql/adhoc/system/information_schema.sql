-- The views of information_schema. A name in brackets is one of the tables in tables.rs.

CREATE VIEW information_schema.schemata AS
SELECT current_database() AS catalog_name, nspname AS schema_name, current_user AS schema_owner FROM pg_namespace;

CREATE VIEW information_schema.tables AS
SELECT current_database() AS table_catalog, 'public' AS table_schema, relname AS table_name, 'BASE TABLE' AS table_type,
  'NO' AS is_insertable_into, 'NO' AS is_typed
FROM "(classes)" WHERE relkind = 'r';

CREATE VIEW information_schema.columns AS
SELECT current_database() AS table_catalog, 'public' AS table_schema, relname AS table_name, attname AS column_name,
  attnum AS ordinal_position, NULL::text AS column_default, 'YES' AS is_nullable, data_type,
  NULL::int AS character_maximum_length, NULL::int AS character_octet_length, numeric_precision,
  numeric_precision_radix, numeric_scale, datetime_precision, NULL::text AS collation_name, NULL::text AS domain_name,
  current_database() AS udt_catalog, 'pg_catalog' AS udt_schema, udt_name, 'NO' AS is_identity,
  NULL::text AS identity_generation, 'NEVER' AS is_generated, NULL::text AS generation_expression, 'NO' AS is_updatable
FROM "(attributes)" WHERE relkind = 'r';

CREATE VIEW information_schema.table_constraints AS
SELECT current_database() AS constraint_catalog, 'public' AS constraint_schema, indexname AS constraint_name,
  current_database() AS table_catalog, 'public' AS table_schema, tablename AS table_name,
  'PRIMARY KEY' AS constraint_type, 'NO' AS is_deferrable, 'NO' AS initially_deferred, 'YES' AS "enforced"
FROM "(indexes)" WHERE indisprimary;

CREATE VIEW information_schema.key_column_usage AS
SELECT current_database() AS constraint_catalog, 'public' AS constraint_schema, indexname AS constraint_name,
  current_database() AS table_catalog, 'public' AS table_schema, tablename AS table_name, attname AS column_name,
  attnum AS ordinal_position, NULL::int AS position_in_unique_constraint
FROM "(indexes)" JOIN "(attributes)" ON attrelid = indexrelid WHERE indisprimary;

CREATE VIEW information_schema.constraint_column_usage AS
SELECT table_catalog, table_schema, table_name, column_name, constraint_catalog, constraint_schema, constraint_name
FROM information_schema.key_column_usage;
