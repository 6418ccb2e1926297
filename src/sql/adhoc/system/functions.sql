-- The catalog's functions. A call is replaced by the expression, with the arguments in the parameters' places.

-- Only these two have a subquery. Its names are in brackets, so they cannot hide a column that an argument names.
CREATE FUNCTION "(oid)"(kind, wanted)
  RETURN (SELECT min("(oid)") FROM "(objects)" WHERE "(kind)" = kind AND "(key)" = wanted);
CREATE FUNCTION "(text)"(kind, wanted)
  RETURN (SELECT min("(text)") FROM "(objects)" WHERE "(kind)" = kind AND "(key)" = wanted);

-- An oid or a name, as "(objects)" has it.
CREATE FUNCTION "(key)"(target)
  RETURN regexp_replace(lower(target::text), '^"?(public|pg_catalog)"?[.]|"', '', 'g');

-- Casts. Such a value is its oid, unless it is cast to text or is a column of the result.
CREATE FUNCTION "::regclass"(target) RETURN "(oid)"('class', "(key)"(target));
CREATE FUNCTION "::regclass::text"(target) RETURN "(text)"('class', "(key)"(target));
CREATE FUNCTION "::regtype"(target) RETURN "(oid)"('type', "(key)"(target));
CREATE FUNCTION "::regtype::text"(target) RETURN "(text)"('type', "(key)"(target));
CREATE FUNCTION "::regnamespace"(target) RETURN "(oid)"('schema', "(key)"(target));
CREATE FUNCTION "::regnamespace::text"(target) RETURN "(text)"('schema', "(key)"(target));
-- Functions have no oids here, so pg_type has their names.
CREATE FUNCTION "::regproc"(target) RETURN "(key)"(target);
CREATE FUNCTION "::regproc::text"(target) RETURN "(key)"(target);

-- The session
CREATE FUNCTION version() RETURN 'PostgreSQL ' || current_setting('server_version');
CREATE FUNCTION current_schema() RETURN 'public'::text;
CREATE FUNCTION current_schemas(with_implicit)
  RETURN CASE WHEN with_implicit THEN ARRAY['pg_catalog', 'public'] ELSE ARRAY['public'] END;
CREATE FUNCTION current_setting(setting)
  RETURN ("(setting values)"())[array_position("(setting names)"(), lower(setting::text))];
CREATE FUNCTION current_setting(setting, missing_ok) RETURN current_setting(setting);
CREATE FUNCTION pg_client_encoding() RETURN 'UTF8'::text;
CREATE FUNCTION pg_encoding_to_char(id) RETURN 'UTF8'::text;
CREATE FUNCTION pg_get_userbyid(id) RETURN current_user;
CREATE FUNCTION pg_advisory_unlock_all() RETURN ''::text;
CREATE FUNCTION pg_is_in_recovery() RETURN false;
CREATE FUNCTION pg_my_temp_schema() RETURN 0::bigint;
CREATE FUNCTION pg_is_other_temp_schema(id) RETURN false;

-- Names and definitions
CREATE FUNCTION quote_ident(word)
  RETURN CASE WHEN word::text ~ '^[a-z_][a-z0-9_]*$' AND strpos("(keywords)"(), ' ' || word::text || ' ') = 0
    THEN word::text ELSE '"' || replace(word::text, '"', '""') || '"' END;
CREATE FUNCTION quote_literal(word) RETURN nullif(format('%L', word::text), 'NULL');
CREATE FUNCTION parse_ident(dotted)
  RETURN string_to_array(CASE WHEN dotted LIKE '%"%' THEN replace(dotted, '"', '') ELSE lower(dotted) END, '.');
CREATE FUNCTION format_type(id, typmod)
  RETURN replace("(text)"('type', id::text), 'numeric', CASE
    WHEN typmod::int >= 4 THEN format('numeric(%s,%s)', (typmod::int - 4) / 65536, (typmod::int - 4) % 65536)
    ELSE 'numeric' END);
CREATE FUNCTION pg_get_indexdef(id) RETURN "(text)"('index', id::text || ' 0');
CREATE FUNCTION pg_get_indexdef(id, place, pretty) RETURN "(text)"('index', id::text || ' ' || place::text);
CREATE FUNCTION pg_get_constraintdef(id) RETURN "(text)"('constraint', id::text);
CREATE FUNCTION pg_get_constraintdef(id, pretty) RETURN pg_get_constraintdef(id);

-- Arrays
CREATE FUNCTION generate_subscripts(elements, dimension)
  RETURN generate_series(1, coalesce(array_length(elements, dimension), 0));
CREATE FUNCTION _pg_expandarray(elements)
  RETURN named_struct('x', unnest(elements), 'n', generate_subscripts(elements, 1));

-- Access. The catalog has only what the client may read, and nothing can be written.
CREATE FUNCTION has_table_privilege(target, rights) RETURN rights ILIKE '%select%' AND "::regclass"(target) IS NOT NULL;
CREATE FUNCTION has_table_privilege(who, target, rights) RETURN has_table_privilege(target, rights);
CREATE FUNCTION has_any_column_privilege(target, rights) RETURN has_table_privilege(target, rights);
CREATE FUNCTION has_any_column_privilege(who, target, rights) RETURN has_table_privilege(target, rights);
CREATE FUNCTION has_column_privilege(target, attname, rights) RETURN has_table_privilege(target, rights);
CREATE FUNCTION has_column_privilege(who, target, attname, rights) RETURN has_table_privilege(target, rights);
CREATE FUNCTION has_schema_privilege(target, rights) RETURN rights ILIKE '%usage%';
CREATE FUNCTION has_schema_privilege(who, target, rights) RETURN has_schema_privilege(target, rights);
CREATE FUNCTION has_database_privilege(target, rights) RETURN rights ILIKE '%connect%';
CREATE FUNCTION has_database_privilege(who, target, rights) RETURN has_database_privilege(target, rights);
CREATE FUNCTION pg_table_is_visible(id) RETURN true;
CREATE FUNCTION pg_type_is_visible(id) RETURN true;
CREATE FUNCTION pg_function_is_visible(id) RETURN true;
CREATE FUNCTION pg_collation_is_visible(id) RETURN true;

-- Sizes are not known.
CREATE FUNCTION pg_table_size(id) RETURN NULL::bigint;
CREATE FUNCTION pg_relation_size(id) RETURN NULL::bigint;
CREATE FUNCTION pg_total_relation_size(id) RETURN NULL::bigint;
CREATE FUNCTION pg_indexes_size(id) RETURN NULL::bigint;
CREATE FUNCTION pg_database_size(id) RETURN NULL::bigint;
CREATE FUNCTION pg_size_pretty(size) RETURN size::text || ' bytes';

-- Of things that viewstream does not have
CREATE FUNCTION obj_description(id) RETURN NULL::text;
CREATE FUNCTION obj_description(id, kind) RETURN NULL::text;
CREATE FUNCTION shobj_description(id, kind) RETURN NULL::text;
CREATE FUNCTION col_description(id, place) RETURN NULL::text;
CREATE FUNCTION pg_get_expr(tree, id) RETURN NULL::text;
CREATE FUNCTION pg_get_expr(tree, id, pretty) RETURN NULL::text;
CREATE FUNCTION pg_get_viewdef(id) RETURN NULL::text;
CREATE FUNCTION pg_get_viewdef(id, pretty) RETURN NULL::text;
CREATE FUNCTION pg_get_partkeydef(id) RETURN NULL::text;
CREATE FUNCTION pg_get_serial_sequence(target, attname) RETURN NULL::text;
CREATE FUNCTION pg_get_function_arguments(id) RETURN NULL::text;
CREATE FUNCTION pg_get_function_result(id) RETURN NULL::text;
CREATE FUNCTION pg_get_statisticsobjdef_columns(id) RETURN NULL::text;
CREATE FUNCTION pg_relation_is_publishable(id) RETURN false;
