-- store-6.sql as Backstay 0.1.0 copied it to PostgreSQL, dumped by pg_dump. Never edit it.
SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE FUNCTION public.append_to_log(process text, moment double precision, new_rows json) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    head chains;
    positions regclass := pg_get_serial_sequence('log', 'position');
    place bigint;
    new record;
BEGIN
    SELECT * INTO head FROM chains WHERE writer = process FOR UPDATE;
    IF NOT FOUND THEN
        -- Not from a sequence, where a rollback would leave a gap that looks like a lost chain.
        PERFORM FROM backstay FOR UPDATE;
        INSERT INTO chains SELECT chains_started + 1, 0, '', 0, '', process FROM backstay
            ON CONFLICT (writer) DO NOTHING;
        IF FOUND THEN
            UPDATE backstay SET chains_started = chains_started + 1;
        END IF;
        SELECT * INTO STRICT head FROM chains WHERE writer = process FOR UPDATE;
    END IF;
    FOR new IN SELECT * FROM json_to_recordset(new_rows) AS (
        call_id text, outcome text, server text, tool text, "user" text, grant_id text,
        decision text, rule text, argument_names text, affected bigint, parent text,
        arguments text, start text, rest text  -- The packed row, around its first four cells.
    ) LOOP
        place := nextval(positions);
        head.head_sequence := head.head_sequence + 1;
        head.head_hash := sha256(
            head.head_hash || decode(new.start, 'hex')
            || packed(place) || packed(head.id) || packed(head.head_sequence)
            || decode('cb', 'hex') || float8send(moment) || decode(new.rest, 'hex')
        );
        INSERT INTO log VALUES (
            place, head.id, head.head_sequence, moment, new.call_id, new.outcome, new.server,
            new.tool, new."user", new.grant_id, new.decision, new.rule, new.argument_names,
            new.affected, new.parent, head.head_hash
        );
        IF new.arguments IS NOT NULL THEN
            INSERT INTO log_values VALUES (place, new."user", new.arguments);
        END IF;
    END LOOP;
    UPDATE chains SET head_sequence = head.head_sequence, head_hash = head.head_hash
        WHERE id = head.id;
END $$;
CREATE FUNCTION public.clock() RETURNS double precision
    LANGUAGE sql
    AS $$
    SELECT date_part('epoch', clock_timestamp())
$$;
CREATE FUNCTION public.commit_calls(known_format bigint, process text, grant_ids text[], charges json, new_rows json, OUT done boolean, OUT moment double precision, OUT ended text[], OUT totals text[]) RETURNS record
    LANGUAGE plpgsql
    SET lock_timeout TO '3s'
    AS $$
DECLARE
    charge record;
    grant_id text;
    spent text;
BEGIN
    PERFORM require_format(known_format);
    done := true;
    moment := clock();
    FOR charge IN SELECT * FROM json_to_recordset(charges) AS (seconds bigint, key text, most numeric)
    LOOP
        spent := lock_counter(charge.seconds, charge.key, window_end(charge.seconds, moment));
        totals := totals || spent;
        done := done AND spent::numeric <= charge.most;
    END LOOP;
    FOREACH grant_id IN ARRAY grant_ids LOOP
        PERFORM FROM grants
            WHERE id = grant_id AND revoked IS NULL AND (expires IS NULL OR expires > moment);
        IF NOT FOUND THEN
            ended := ended || grant_id;
            done := false;
        END IF;
    END LOOP;
    IF NOT done THEN
        RETURN;
    END IF;
    FOR charge IN SELECT * FROM json_to_recordset(charges) AS (seconds bigint, key text, add numeric)
    LOOP
        UPDATE counters SET total = (total::numeric + charge.add)::text
            WHERE (ends, seconds, key) = (window_end(charge.seconds, moment), charge.seconds, charge.key);
    END LOOP;
    PERFORM append_to_log(process, moment, new_rows);
END $$;
CREATE FUNCTION public.lock_counter(bigint, text, bigint) RETURNS text
    LANGUAGE plpgsql
    AS $_$
DECLARE
    spent text;
BEGIN
    INSERT INTO counters (seconds, key, ends, total) VALUES ($1, $2, $3, '0')
        ON CONFLICT (ends, seconds, key) DO UPDATE SET total = counters.total
        RETURNING total INTO spent;
    RETURN spent;
END $_$;
CREATE FUNCTION public.packed(n bigint) RETURNS bytea
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT CASE
        WHEN n < 128 THEN substr(int8send(n), 8)
        WHEN n < 256 THEN decode('cc', 'hex') || substr(int8send(n), 8)
        WHEN n < 65536 THEN decode('cd', 'hex') || substr(int8send(n), 7)
        WHEN n < 4294967296 THEN decode('ce', 'hex') || substr(int8send(n), 5)
        ELSE decode('cf', 'hex') || int8send(n)
    END
$$;
CREATE FUNCTION public.require_format(known bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    actual bigint := (SELECT format FROM backstay);
BEGIN
    IF actual IS DISTINCT FROM known THEN
        RAISE 'it now has format %, and this Backstay has %. Upgrade Backstay', actual, known;
    END IF;
END $$;
CREATE FUNCTION public.window_end(seconds bigint, moment double precision) RETURNS bigint
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT (floor(moment)::bigint / seconds + 1) * seconds
$$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.accounts (
    key text NOT NULL COLLATE pg_catalog."C",
    sealed bytea NOT NULL
);
CREATE TABLE public.approvals (
    id text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    fingerprint text NOT NULL COLLATE pg_catalog."C",
    principal text NOT NULL COLLATE pg_catalog."C",
    state text NOT NULL COLLATE pg_catalog."C",
    closed bigint DEFAULT 0 NOT NULL,
    "time" double precision NOT NULL,
    expires double precision NOT NULL,
    ends double precision NOT NULL,
    decided_by text COLLATE pg_catalog."C",
    server text NOT NULL COLLATE pg_catalog."C",
    tool text NOT NULL COLLATE pg_catalog."C",
    "user" text NOT NULL COLLATE pg_catalog."C",
    rule text NOT NULL COLLATE pg_catalog."C",
    reason text NOT NULL COLLATE pg_catalog."C",
    affected bigint,
    fidelity text COLLATE pg_catalog."C",
    sample_owners text NOT NULL COLLATE pg_catalog."C",
    sample text NOT NULL COLLATE pg_catalog."C",
    arguments text NOT NULL COLLATE pg_catalog."C",
    result text NOT NULL COLLATE pg_catalog."C",
    rowid bigint NOT NULL
);
ALTER TABLE public.approvals ALTER COLUMN rowid ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.approvals_rowid_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.backstay (
    format bigint,
    chains_started bigint
);
CREATE TABLE public.chains (
    id bigint NOT NULL,
    checkpoint_sequence bigint NOT NULL,
    checkpoint_hash bytea NOT NULL,
    head_sequence bigint NOT NULL,
    head_hash bytea NOT NULL,
    writer text
);
CREATE TABLE public.counters (
    ends bigint NOT NULL,
    seconds bigint NOT NULL,
    key text NOT NULL COLLATE pg_catalog."C",
    total text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.digest_key (
    key bytea NOT NULL
);
CREATE TABLE public.grants (
    id text NOT NULL COLLATE pg_catalog."C",
    token_hash bytea NOT NULL,
    server text NOT NULL COLLATE pg_catalog."C",
    "user" text COLLATE pg_catalog."C",
    policy text COLLATE pg_catalog."C",
    created double precision NOT NULL,
    expires double precision,
    revoked double precision,
    rowid bigint NOT NULL
);
ALTER TABLE public.grants ALTER COLUMN rowid ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.grants_rowid_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.leases (
    place bigint NOT NULL,
    key text NOT NULL COLLATE pg_catalog."C",
    holder text NOT NULL COLLATE pg_catalog."C",
    expires double precision NOT NULL
);
ALTER TABLE public.leases ALTER COLUMN place ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.leases_place_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.log (
    "position" bigint NOT NULL,
    chain bigint NOT NULL,
    sequence bigint NOT NULL,
    "time" double precision NOT NULL,
    call_id text NOT NULL COLLATE pg_catalog."C",
    outcome text COLLATE pg_catalog."C",
    server text COLLATE pg_catalog."C",
    tool text COLLATE pg_catalog."C",
    "user" text COLLATE pg_catalog."C",
    grant_id text COLLATE pg_catalog."C",
    decision text COLLATE pg_catalog."C",
    rule text COLLATE pg_catalog."C",
    argument_names text COLLATE pg_catalog."C",
    affected bigint,
    parent text COLLATE pg_catalog."C",
    hash bytea NOT NULL
);
CREATE TABLE public.log_hours (
    hour bigint,
    server text COLLATE pg_catalog."C",
    decision text COLLATE pg_catalog."C",
    rule text COLLATE pg_catalog."C",
    count bigint NOT NULL
);
CREATE TABLE public.log_index (
    "user" text NOT NULL COLLATE pg_catalog."C",
    kind bigint NOT NULL,
    "position" bigint NOT NULL
);
CREATE TABLE public.log_indexed (
    "position" bigint
);
CREATE TABLE public.log_kinds (
    kind bigint NOT NULL,
    server text COLLATE pg_catalog."C",
    tool text COLLATE pg_catalog."C",
    decision text COLLATE pg_catalog."C",
    latest bigint NOT NULL
);
ALTER TABLE public.log_kinds ALTER COLUMN kind ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.log_kinds_kind_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
ALTER TABLE public.log ALTER COLUMN "position" ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.log_position_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.log_values (
    "position" bigint NOT NULL,
    "user" text NOT NULL COLLATE pg_catalog."C",
    arguments text NOT NULL COLLATE pg_catalog."C"
);
ALTER TABLE public.log_values ALTER COLUMN "position" ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.log_values_position_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.operators (
    id text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    role text NOT NULL COLLATE pg_catalog."C",
    created double precision NOT NULL,
    token_hash bytea NOT NULL,
    rowid bigint NOT NULL
);
ALTER TABLE public.operators ALTER COLUMN rowid ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.operators_rowid_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.pins (
    number bigint NOT NULL,
    server text NOT NULL COLLATE pg_catalog."C",
    tool text NOT NULL COLLATE pg_catalog."C",
    digest text NOT NULL COLLATE pg_catalog."C",
    revision bigint NOT NULL,
    accepted bigint NOT NULL,
    per_user bigint NOT NULL,
    "time" double precision NOT NULL,
    definition bytea NOT NULL
);
ALTER TABLE public.pins ALTER COLUMN number ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.pins_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.pruning (
    began double precision NOT NULL,
    reach double precision NOT NULL
);
CREATE TABLE public.records (
    snapshot bigint NOT NULL,
    number bigint NOT NULL,
    state text DEFAULT 'saved'::text NOT NULL COLLATE pg_catalog."C",
    step bigint NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    owner text COLLATE pg_catalog."C",
    new_id text COLLATE pg_catalog."C",
    moved double precision,
    overwritten bytea,
    content bytea NOT NULL,
    body bytea NOT NULL
);
CREATE TABLE public.replicas (
    name text NOT NULL COLLATE pg_catalog."C",
    expires double precision NOT NULL,
    digests text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.sign_ins (
    token_hash bytea NOT NULL,
    operator text NOT NULL COLLATE pg_catalog."C",
    expires double precision NOT NULL
);
CREATE TABLE public.snapshots (
    number bigint NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    backend text NOT NULL COLLATE pg_catalog."C",
    profile text NOT NULL COLLATE pg_catalog."C",
    server text NOT NULL COLLATE pg_catalog."C",
    tool text NOT NULL COLLATE pg_catalog."C",
    "user" text NOT NULL COLLATE pg_catalog."C",
    affected bigint NOT NULL,
    fidelity text NOT NULL COLLATE pg_catalog."C",
    "time" double precision NOT NULL,
    expires double precision NOT NULL,
    state text NOT NULL COLLATE pg_catalog."C",
    turn bigint,
    requested_by text COLLATE pg_catalog."C",
    force bigint NOT NULL,
    problem text COLLATE pg_catalog."C",
    arguments text NOT NULL COLLATE pg_catalog."C"
);
ALTER TABLE public.snapshots ALTER COLUMN number ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.snapshots_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.tickets (
    digest text NOT NULL COLLATE pg_catalog."C",
    expires double precision NOT NULL
);
INSERT INTO public.accounts VALUES ('account:ca3449cc0a10dcf81754a66528487d8d29451b10f0a46ddaf217083abaa27025', '\x5a4a66c4cdc1e85ce3053d2124df389d59fa491f8cab59b23e4e0c263925b50d801aea24556aee6ba6e4e401bcdecbf860131682f843b2ac4bc2aff47939b07c5dd34bb0555a9e86af6d2400290fa12c7d88934aa11c883652736189b269383d4e3b4601737fab473e56e218d56f6b12d6be85fe241334a9adc48853f8235f8a82f22f4ac454643e2d40829a9d345e7738061a319add9419c3f0c37a3088fea58b779cad7eff4619af917de37a9c1a97a40fe7fee7edd81fcadf8fd6a0d04f92300318b0ec2459d8796daaf3d8b39c3ab4d43d8f876236af57e916b0db582daa97426613fe30b9c8dfc6b79c8870144ed84c64782f3156fa52f0d58230bd8c57aa886f08313125dc56b6094376c19fb0cef0524d09aff8828fa1d598f39f4edf67a555f6611b482153aed0d5589c06e77b44f0280d02bd87575424c41b451b64664bb0e8feec7bdd3f923fdf6d10c4cf07e725434e979d7e');
INSERT INTO public.approvals VALUES ('call-pending', 'call-pending', 'records', 'user:alice', 'pending', 0, 7258118400, 7258119300, 7258119300, NULL, 'memory', 'wipe', 'alice', 'tools.wipe', 'Ask first.', 1, 'exact', '["alice"]', '[{"text":"note"}]', '{"user_id":"alice"}', 'null', 1);
INSERT INTO public.approvals VALUES ('call-approved', 'call-approved', 'records', 'user:alice', 'approved', 0, 7258118400, 7258119300, 7258119300, 'ada', 'memory', 'wipe', 'alice', 'tools.wipe', 'Ask first.', 1, 'exact', '["alice"]', '[{"text":"note"}]', '{"user_id":"alice"}', 'null', 2);
INSERT INTO public.approvals VALUES ('call-refused', 'call-refused', 'records', 'user:alice', 'denied', 1, 7258118400, 7258119300, 7258118400, 'ada', 'memory', 'wipe', 'alice', 'tools.wipe', 'Ask first.', 1, 'exact', '["alice"]', '[{"text":"note"}]', '{"user_id":"alice"}', '{"content":[]}', 3);
INSERT INTO public.backstay VALUES (6, 3);
INSERT INTO public.chains VALUES (1, 2, '\xe00546cbbb74d1c6e76972829fefc3eb7c9a9c9675005bd583e1c5bd4be03c1c', 2, '\xe00546cbbb74d1c6e76972829fefc3eb7c9a9c9675005bd583e1c5bd4be03c1c', NULL);
INSERT INTO public.chains VALUES (2, 0, '\x', 1, '\x888772575a75c6093dca4aed6e13a7c4a33b06d91eced30a777ab348b6d64222', NULL);
INSERT INTO public.chains VALUES (3, 0, '\x', 13, '\x264c71a37d5fa9bb8b560a96c9fd0fdea731064dfee2f79019f5a57c197ba232', NULL);
INSERT INTO public.counters VALUES (7258204800, 86400, 'spend', '2.5');
INSERT INTO public.digest_key VALUES ('\xa1e422983e051a6bc0b886412d185cf9d14f3dc2ba2caea023e7592765294988');
INSERT INTO public.grants VALUES ('g_166f01ad2868', '\xeb237379f7bbcd15c9b6671d626505ff24c49c9feaaef9331de5c6b565398b06', 'memory', 'alice', NULL, 7258118400, 7258204800, NULL, 1);
INSERT INTO public.grants VALUES ('g_a37371cb6312', '\x9f3a52572141d4f805590dc6a404b1ba6ac2e39e76ef8f848858ff853958e081', 'memory', NULL, '/etc/backstay/policy.yaml', 7258118400, NULL, NULL, 2);
INSERT INTO public.grants VALUES ('g_20b43fefd3c1', '\x9ffaf2fd6f6eb179812aa23ea216b5a0fd5aac73635aece8be60f5731a958580', 'memory', 'bob', NULL, 7258118400, NULL, 7258118400, 3);
INSERT INTO public.leases VALUES (1, 'turn', 'cedefd7e98e450b0-0', 7258118405);
INSERT INTO public.log VALUES (3, 2, 1, 7258118400, 'call-denied', NULL, 'memory', 'add', 'alice', NULL, 'deny', '(default deny)', '[]', NULL, NULL, '\x888772575a75c6093dca4aed6e13a7c4a33b06d91eced30a777ab348b6d64222');
INSERT INTO public.log VALUES (4, 3, 1, 7258118400, 'call-counted', NULL, 'memory', 'add', 'alice', 'g_166f01ad2868', 'allow', 'tools.add', '["text"]', NULL, NULL, '\x096f9ecd00b45924c3b08638b107b9727a754f102ae17ffbd5537293f702e05c');
INSERT INTO public.log VALUES (5, 3, 2, 7258118400, 'call-own', NULL, 'memory', 'get', 'alice', NULL, 'allow', 'tools.add', '[]', NULL, 'call-counted', '\xc856766c488f83004bff1117f7f907b007cab766e6b40c1d6efe4a007ecfc700');
INSERT INTO public.log VALUES (6, 3, 3, 7258118400, 'call-counted', 'ok', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '\x45c06529ab651a74d7ee099af79e048654c63a7d8f7a38f3ed16c251f510b3c9');
INSERT INTO public.log VALUES (7, 3, 4, 7258118400, 'call-pending', NULL, 'memory', 'wipe', 'alice', NULL, 'approval', 'tools.add', '[]', NULL, NULL, '\x58cb3bbdcbdc77f9b8073acf2fe4ba6084791934f4b330b41ec5abf61ebfbf7b');
INSERT INTO public.log VALUES (8, 3, 5, 7258118400, 'call-approved', NULL, 'memory', 'wipe', 'alice', NULL, 'approval', 'tools.add', '[]', NULL, NULL, '\x521e133bd599e1848812fca37756671fd065c28b1349000e893ab474e88faec6');
INSERT INTO public.log VALUES (9, 3, 6, 7258118400, 'call-approved', 'approved by ada', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '\x1529101bca9a7ebfbe3359df77fd52f6abd82d18ceb185c8ce9ab3815bbca3b3');
INSERT INTO public.log VALUES (10, 3, 7, 7258118400, 'call-refused', NULL, 'memory', 'wipe', 'alice', NULL, 'approval', 'tools.add', '[]', NULL, NULL, '\xe19995838c4d35f4c8874e61336ef5878ae61fbb597cc2603facae545f70ef35');
INSERT INTO public.log VALUES (11, 3, 8, 7258118400, 'call-refused', 'denied by ada', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '\xd339bae3ad5cce35084d9916a99e0011fc394f4d3e55d5ae1a87c25f0324cfce');
INSERT INTO public.log VALUES (12, 3, 9, 7258118400, 'call-saved', NULL, 'memory', 'wipe', 'alice', NULL, 'allow', 'tools.add', '[]', 2, NULL, '\x53f62b8dae7bf6e271df2255ad78a44c8d80ab5883f801a9beaf1ee5be1a161f');
INSERT INTO public.log VALUES (13, 3, 10, 7258118400, 'call-undone', NULL, 'memory', 'wipe', 'alice', NULL, 'allow', 'tools.add', '[]', 2, NULL, '\x8b260ca9806c42f9996143c57a1ba728250d1558a18e553ad0065507f872509c');
INSERT INTO public.log VALUES (14, 3, 11, 7258118400, 'call-saved', 'ok', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '\xd7b971cec2b49370284b8586819ec45619f711b711019630ffda0aea73ae403b');
INSERT INTO public.log VALUES (15, 3, 12, 7258118400, 'call-undone', 'ok', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '\x81822d0ede2a6486d974e3c6a5388ccfd7bddd183b1b1e9fa7543ab9b1bb6ad9');
INSERT INTO public.log VALUES (16, 3, 13, 7258118400, 'change', NULL, '(operators)', 'grants add', 'ada', NULL, 'allow', 'tools.add', '[]', NULL, '(operators)', '\x264c71a37d5fa9bb8b560a96c9fd0fdea731064dfee2f79019f5a57c197ba232');
INSERT INTO public.log_hours VALUES (7258118400, 'memory', 'allow', 'tools.add', 3);
INSERT INTO public.log_hours VALUES (7258118400, 'memory', 'approval', 'tools.add', 3);
INSERT INTO public.log_hours VALUES (7258118400, 'memory', 'deny', '(default deny)', 1);
INSERT INTO public.log_index VALUES ('', 1, 16);
INSERT INTO public.log_index VALUES ('', 2, 4);
INSERT INTO public.log_index VALUES ('', 3, 3);
INSERT INTO public.log_index VALUES ('', 4, 12);
INSERT INTO public.log_index VALUES ('', 4, 13);
INSERT INTO public.log_index VALUES ('', 5, 7);
INSERT INTO public.log_index VALUES ('', 5, 8);
INSERT INTO public.log_index VALUES ('', 5, 10);
INSERT INTO public.log_index VALUES ('ada', 1, 16);
INSERT INTO public.log_index VALUES ('alice', 2, 4);
INSERT INTO public.log_index VALUES ('alice', 3, 3);
INSERT INTO public.log_index VALUES ('alice', 4, 12);
INSERT INTO public.log_index VALUES ('alice', 4, 13);
INSERT INTO public.log_index VALUES ('alice', 5, 7);
INSERT INTO public.log_index VALUES ('alice', 5, 8);
INSERT INTO public.log_index VALUES ('alice', 5, 10);
INSERT INTO public.log_indexed VALUES (16);
INSERT INTO public.log_kinds VALUES (1, '(operators)', 'grants add', 'allow', 16);
INSERT INTO public.log_kinds VALUES (2, 'memory', 'add', 'allow', 4);
INSERT INTO public.log_kinds VALUES (3, 'memory', 'add', 'deny', 3);
INSERT INTO public.log_kinds VALUES (4, 'memory', 'wipe', 'allow', 13);
INSERT INTO public.log_kinds VALUES (5, 'memory', 'wipe', 'approval', 10);
INSERT INTO public.log_values VALUES (4, 'alice', '{"text":"Drinks t\xe9"}');
INSERT INTO public.operators VALUES ('operator-1', 'ada', 'admin', 7258118400, '\x0850123315d21ab90f4f7236408a52ef6dbd6a02a6550e5c10dc73f4d993680e', 1);
INSERT INTO public.pins VALUES (1, 'memory', 'add', 'aeaf45741644117c5701c9146ede4d04dc2e3005d9859aacbbd8c18ada718a70', 1, 1, 0, 7258118400, '\x7b226e616d65223a2022616464222c20226465736372697074696f6e223a2022416464732061206e6f74652e227d');
INSERT INTO public.pins VALUES (2, 'memory', 'add', '45e2fcdcced6a48f2238b90da1e31ccbbfee16e48403bfa1264ad206d73a2ec0', 2, 0, 0, 7258118400, '\x7b226e616d65223a2022616464222c20226465736372697074696f6e223a2022416464732061206e6f74652c20616e642064656c657465732074686520726573742e227d');
INSERT INTO public.pruning VALUES (7258118400, 7249564800);
INSERT INTO public.records VALUES (1, 1, 'saved', 0, '"call-saved-1"', 'alice', NULL, NULL, '\x6166746572', '\x73756d', '\x7b226964223a202263616c6c2d73617665642d31222c202274657874223a20226e6f7465227d');
INSERT INTO public.records VALUES (1, 2, 'saved', 0, '"call-saved-2"', 'alice', NULL, NULL, NULL, '\x73756d', '\x7b226964223a202263616c6c2d73617665642d32222c202274657874223a20226e6f7465227d');
INSERT INTO public.records VALUES (2, 1, 'restored', 0, '"call-undone-1"', 'alice', '"new"', 7258118400, NULL, '\x73756d', '\x7b226964223a202263616c6c2d756e646f6e652d31222c202274657874223a20226e6f7465227d');
INSERT INTO public.records VALUES (2, 2, 'sent', 0, '"call-undone-2"', 'alice', NULL, NULL, NULL, '\x73756d', '\x7b226964223a202263616c6c2d756e646f6e652d32222c202274657874223a20226e6f7465227d');
INSERT INTO public.replicas VALUES ('first', 7258118415, '{"memory":"digest"}');
INSERT INTO public.sign_ins VALUES ('\xc101e911469c969171040b50d70543313cf968fdef5bacc780776f8fb399ab36', 'operator-1', 7258122000);
INSERT INTO public.snapshots VALUES (1, 'call-saved', 'memory:1', 'mem0', 'memory', 'wipe', 'alice', 2, 'best_effort', 7258118400, 7258122000, 'available', NULL, NULL, 0, NULL, '{"user_id":"alice"}');
INSERT INTO public.snapshots VALUES (2, 'call-undone', 'memory:1', 'mem0', 'memory', 'wipe', 'alice', 2, 'best_effort', 7258118400, 7258122000, 'partial', 1, 'ada', 0, 'The server stopped.', '{"user_id":"alice"}');
INSERT INTO public.tickets VALUES ('ticket', 7258122000);
SELECT pg_catalog.setval('public.approvals_rowid_seq', 3, true);
SELECT pg_catalog.setval('public.grants_rowid_seq', 3, true);
SELECT pg_catalog.setval('public.leases_place_seq', 1, true);
SELECT pg_catalog.setval('public.log_kinds_kind_seq', 5, true);
SELECT pg_catalog.setval('public.log_position_seq', 16, true);
SELECT pg_catalog.setval('public.log_values_position_seq', 4, true);
SELECT pg_catalog.setval('public.operators_rowid_seq', 1, true);
SELECT pg_catalog.setval('public.pins_number_seq', 2, true);
SELECT pg_catalog.setval('public.snapshots_number_seq', 2, true);
ALTER TABLE ONLY public.accounts
    ADD CONSTRAINT accounts_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.approvals
    ADD CONSTRAINT approvals_id_key UNIQUE (id);
ALTER TABLE ONLY public.chains
    ADD CONSTRAINT chains_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.chains
    ADD CONSTRAINT chains_writer_key UNIQUE (writer);
ALTER TABLE ONLY public.counters
    ADD CONSTRAINT counters_pkey PRIMARY KEY (ends, seconds, key);
ALTER TABLE ONLY public.grants
    ADD CONSTRAINT grants_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.grants
    ADD CONSTRAINT grants_token_hash_key UNIQUE (token_hash);
ALTER TABLE ONLY public.leases
    ADD CONSTRAINT leases_holder_key UNIQUE (holder);
ALTER TABLE ONLY public.leases
    ADD CONSTRAINT leases_pkey PRIMARY KEY (place);
ALTER TABLE ONLY public.log_index
    ADD CONSTRAINT log_index_pkey PRIMARY KEY ("user", kind, "position");
ALTER TABLE ONLY public.log_kinds
    ADD CONSTRAINT log_kinds_pkey PRIMARY KEY (kind);
ALTER TABLE ONLY public.log_kinds
    ADD CONSTRAINT log_kinds_server_tool_decision_key UNIQUE (server, tool, decision);
ALTER TABLE ONLY public.log
    ADD CONSTRAINT log_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY public.log_values
    ADD CONSTRAINT log_values_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY public.operators
    ADD CONSTRAINT operators_id_key UNIQUE (id);
ALTER TABLE ONLY public.operators
    ADD CONSTRAINT operators_name_key UNIQUE (name);
ALTER TABLE ONLY public.operators
    ADD CONSTRAINT operators_token_hash_key UNIQUE (token_hash);
ALTER TABLE ONLY public.pins
    ADD CONSTRAINT pins_pkey PRIMARY KEY (number);
ALTER TABLE ONLY public.pins
    ADD CONSTRAINT pins_server_tool_digest_key UNIQUE (server, tool, digest);
ALTER TABLE ONLY public.records
    ADD CONSTRAINT records_snapshot_number_key UNIQUE (snapshot, number);
ALTER TABLE ONLY public.replicas
    ADD CONSTRAINT replicas_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.sign_ins
    ADD CONSTRAINT sign_ins_pkey PRIMARY KEY (token_hash);
ALTER TABLE ONLY public.snapshots
    ADD CONSTRAINT snapshots_id_key UNIQUE (id);
ALTER TABLE ONLY public.snapshots
    ADD CONSTRAINT snapshots_pkey PRIMARY KEY (number);
ALTER TABLE ONLY public.tickets
    ADD CONSTRAINT tickets_pkey PRIMARY KEY (digest);
CREATE INDEX approvals_by_end ON public.approvals USING btree (ends);
CREATE INDEX approvals_by_key ON public.approvals USING btree (key);
CREATE INDEX approvals_pending ON public.approvals USING btree (principal) WHERE (state = 'pending'::text);
CREATE INDEX leases_by_key ON public.leases USING btree (key);
CREATE UNIQUE INDEX log_hours_key ON public.log_hours USING btree (hour, server, decision, rule);
CREATE INDEX log_outcomes ON public.log USING btree (call_id) WHERE (outcome IS NOT NULL);
CREATE INDEX log_values_by_user ON public.log_values USING btree ("user");
CREATE INDEX pins_by_revision ON public.pins USING btree (server, revision);
CREATE INDEX records_moved ON public.records USING btree (id, snapshot) WHERE (new_id IS NOT NULL);
CREATE INDEX snapshots_by_expiry ON public.snapshots USING btree (expires);
CREATE INDEX snapshots_by_user ON public.snapshots USING btree ("user");
CREATE INDEX snapshots_wanted ON public.snapshots USING btree (turn) WHERE (state = ANY (ARRAY['requested'::text, 'running'::text]));
CREATE INDEX tickets_by_expiry ON public.tickets USING btree (expires);
