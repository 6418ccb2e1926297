-- The catalogs of things that viewstream does not have. They have no rows.

CREATE TABLE pg_attrdef (oid bigint, adrelid bigint, adnum int, adbin text);
CREATE TABLE pg_auth_members (roleid bigint, member bigint, grantor bigint, admin_option boolean);
CREATE TABLE pg_collation (oid bigint, collname text, collnamespace bigint);
CREATE TABLE pg_depend (classid bigint, objid bigint, objsubid int, refclassid bigint, refobjid bigint, refobjsubid int,
  deptype text);
CREATE TABLE pg_description (objoid bigint, classoid bigint, objsubid int, description text);
CREATE TABLE pg_enum (oid bigint, enumtypid bigint, enumsortorder int, enumlabel text);
CREATE TABLE pg_extension (oid bigint, extname text, extowner bigint, extnamespace bigint, extversion text);
CREATE TABLE pg_inherits (inhrelid bigint, inhparent bigint, inhseqno int, inhdetachpending boolean);
CREATE TABLE pg_matviews (schemaname text, matviewname text, matviewowner text, ispopulated boolean, definition text);
CREATE TABLE pg_opclass (oid bigint, opcmethod bigint, opcname text, opcnamespace bigint, opcdefault boolean);
CREATE TABLE pg_policy (oid bigint, polname text, polrelid bigint, polcmd text, polpermissive boolean,
  polroles bigint[], polqual text, polwithcheck text);
CREATE TABLE pg_proc (oid bigint, proname text, pronamespace bigint, proowner bigint, prolang bigint, prokind text,
  proretset boolean, prorettype bigint, proargtypes bigint[], proargnames text[], prosrc text);
CREATE TABLE pg_publication (oid bigint, pubname text, puballtables boolean);
CREATE TABLE pg_publication_namespace (oid bigint, pnpubid bigint, pnnspid bigint);
CREATE TABLE pg_publication_rel (oid bigint, prpubid bigint, prrelid bigint, prqual text, prattrs int[]);
CREATE TABLE pg_range (rngtypid bigint, rngsubtype bigint, rngmultitypid bigint);
CREATE TABLE pg_sequence (seqrelid bigint, seqtypid bigint, seqstart bigint, seqincrement bigint, seqmax bigint,
  seqmin bigint, seqcache bigint, seqcycle boolean);
CREATE TABLE pg_shdescription (objoid bigint, classoid bigint, description text);
CREATE TABLE pg_statistic_ext (oid bigint, stxrelid bigint, stxname text, stxnamespace bigint, stxstattarget int,
  stxkind text[]);
CREATE TABLE pg_tablespace (oid bigint, spcname text, spcowner bigint);
CREATE TABLE pg_trigger (oid bigint, tgrelid bigint, tgname text, tgenabled text, tgisinternal boolean);
CREATE TABLE pg_views (schemaname text, viewname text, viewowner text, definition text);

-- A function in PostgreSQL. JDBC asks it for the keywords that standard SQL lacks.
CREATE TABLE pg_get_keywords (word text, catcode text, catdesc text);

CREATE TABLE information_schema.referential_constraints (constraint_catalog text, constraint_schema text,
  constraint_name text, unique_constraint_catalog text, unique_constraint_schema text, unique_constraint_name text,
  match_option text, update_rule text, delete_rule text);
CREATE TABLE information_schema.routines (specific_name text, routine_catalog text, routine_schema text,
  routine_name text, routine_type text, data_type text);
CREATE TABLE information_schema.sequences (sequence_catalog text, sequence_schema text, sequence_name text,
  data_type text);
CREATE TABLE information_schema.views (table_catalog text, table_schema text, table_name text, view_definition text);
