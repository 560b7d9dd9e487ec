-- A store as Backstay 0.1.0 wrote it, with a row in every table. Never edit it or write it anew.
-- Its clock stood at the start of 2200, so that nothing expires. Its tokens and keys open nothing.
PRAGMA application_id = 1114862713;
PRAGMA user_version = 6;
BEGIN TRANSACTION;
CREATE TABLE accounts (key TEXT PRIMARY KEY, sealed BLOB NOT NULL);
INSERT INTO "accounts" VALUES('account:ca3449cc0a10dcf81754a66528487d8d29451b10f0a46ddaf217083abaa27025',X'5A4A66C4CDC1E85CE3053D2124DF389D59FA491F8CAB59B23E4E0C263925B50D801AEA24556AEE6BA6E4E401BCDECBF860131682F843B2AC4BC2AFF47939B07C5DD34BB0555A9E86AF6D2400290FA12C7D88934AA11C883652736189B269383D4E3B4601737FAB473E56E218D56F6B12D6BE85FE241334A9ADC48853F8235F8A82F22F4AC454643E2D40829A9D345E7738061A319ADD9419C3F0C37A3088FEA58B779CAD7EFF4619AF917DE37A9C1A97A40FE7FEE7EDD81FCADF8FD6A0D04F92300318B0EC2459D8796DAAF3D8B39C3AB4D43D8F876236AF57E916B0DB582DAA97426613FE30B9C8DFC6B79C8870144ED84C64782F3156FA52F0D58230BD8C57AA886F08313125DC56B6094376C19FB0CEF0524D09AFF8828FA1D598F39F4EDF67A555F6611B482153AED0D5589C06E77B44F0280D02BD87575424C41B451B64664BB0E8FEEC7BDD3F923FDF6D10C4CF07E725434E979D7E');
CREATE TABLE approvals (
            id TEXT NOT NULL UNIQUE,
            key TEXT NOT NULL,
            fingerprint TEXT NOT NULL,
            principal TEXT NOT NULL,
            state TEXT NOT NULL,
            closed INTEGER NOT NULL DEFAULT 0,
            time REAL NOT NULL,
            expires REAL NOT NULL,
            ends REAL NOT NULL,
            decided_by TEXT,
            server TEXT NOT NULL,
            tool TEXT NOT NULL,
            user TEXT NOT NULL,
            rule TEXT NOT NULL,
            reason TEXT NOT NULL,
            affected INTEGER,
            fidelity TEXT,
            sample_owners TEXT NOT NULL,
            sample TEXT NOT NULL,
            arguments TEXT NOT NULL,
            result TEXT NOT NULL
        );
INSERT INTO "approvals" VALUES('call-pending','call-pending','records','user:alice','pending',0,7258118400.0,7258119300.0,7258119300.0,NULL,'memory','wipe','alice','tools.wipe','Ask first.',1,'exact','["alice"]','[{"text":"note"}]','{"user_id":"alice"}','null');
INSERT INTO "approvals" VALUES('call-approved','call-approved','records','user:alice','approved',0,7258118400.0,7258119300.0,7258119300.0,'ada','memory','wipe','alice','tools.wipe','Ask first.',1,'exact','["alice"]','[{"text":"note"}]','{"user_id":"alice"}','null');
INSERT INTO "approvals" VALUES('call-refused','call-refused','records','user:alice','denied',1,7258118400.0,7258119300.0,7258118400.0,'ada','memory','wipe','alice','tools.wipe','Ask first.',1,'exact','["alice"]','[{"text":"note"}]','{"user_id":"alice"}','{"content":[]}');
CREATE TABLE chains (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            checkpoint_sequence INTEGER NOT NULL,
            checkpoint_hash BLOB NOT NULL,
            head_sequence INTEGER NOT NULL,
            head_hash BLOB NOT NULL
        );
INSERT INTO "chains" VALUES(1,2,X'E00546CBBB74D1C6E76972829FEFC3EB7C9A9C9675005BD583E1C5BD4BE03C1C',2,X'E00546CBBB74D1C6E76972829FEFC3EB7C9A9C9675005BD583E1C5BD4BE03C1C');
INSERT INTO "chains" VALUES(2,0,X'',1,X'888772575A75C6093DCA4AED6E13A7C4A33B06D91ECED30A777AB348B6D64222');
INSERT INTO "chains" VALUES(3,0,X'',13,X'264C71A37D5FA9BB8B560A96C9FD0FDEA731064DFEE2F79019F5A57C197BA232');
CREATE TABLE counters (
            ends INTEGER NOT NULL,
            seconds INTEGER NOT NULL,
            key TEXT NOT NULL,
            total TEXT NOT NULL,
            PRIMARY KEY (ends, seconds, key)
        ) WITHOUT ROWID;
INSERT INTO "counters" VALUES(7258204800,86400,'spend','2.5');
CREATE TABLE digest_key (key BLOB NOT NULL);
INSERT INTO "digest_key" VALUES(X'A1E422983E051A6BC0B886412D185CF9D14F3DC2BA2CAEA023E7592765294988');
CREATE TABLE grants (
            id TEXT PRIMARY KEY,
            token_hash BLOB NOT NULL UNIQUE,
            server TEXT NOT NULL,
            user TEXT,
            policy TEXT,
            created REAL NOT NULL,
            expires REAL,
            revoked REAL
        );
INSERT INTO "grants" VALUES('g_166f01ad2868',X'EB237379F7BBCD15C9B6671D626505FF24C49C9FEAAEF9331DE5C6B565398B06','memory','alice',NULL,7258118400.0,7258204800.0,NULL);
INSERT INTO "grants" VALUES('g_a37371cb6312',X'9F3A52572141D4F805590DC6A404B1BA6AC2E39E76EF8F848858FF853958E081','memory',NULL,'/etc/backstay/policy.yaml',7258118400.0,NULL,NULL);
INSERT INTO "grants" VALUES('g_20b43fefd3c1',X'9FFAF2FD6F6EB179812AA23EA216B5A0FD5AAC73635AECE8BE60F5731A958580','memory','bob',NULL,7258118400.0,NULL,7258118400.0);
CREATE TABLE leases (
            place INTEGER PRIMARY KEY,
            key TEXT NOT NULL,
            holder TEXT NOT NULL UNIQUE,
            expires REAL NOT NULL
        );
INSERT INTO "leases" VALUES(1,'turn','cedefd7e98e450b0-0',7258118405.0);
CREATE TABLE log (
            position INTEGER PRIMARY KEY,
            chain INTEGER NOT NULL,
            sequence INTEGER NOT NULL,
            time REAL NOT NULL,
            call_id TEXT NOT NULL,
            outcome TEXT,
            server TEXT,
            tool TEXT,
            user TEXT,
            grant_id TEXT,
            decision TEXT,
            rule TEXT,
            argument_names TEXT,
            affected INTEGER,
            parent TEXT,
            hash BLOB NOT NULL
        );
INSERT INTO "log" VALUES(3,2,1,7258118400.0,'call-denied',NULL,'memory','add','alice',NULL,'deny','(default deny)','[]',NULL,NULL,X'888772575A75C6093DCA4AED6E13A7C4A33B06D91ECED30A777AB348B6D64222');
INSERT INTO "log" VALUES(4,3,1,7258118400.0,'call-counted',NULL,'memory','add','alice','g_166f01ad2868','allow','tools.add','["text"]',NULL,NULL,X'096F9ECD00B45924C3B08638B107B9727A754F102AE17FFBD5537293F702E05C');
INSERT INTO "log" VALUES(5,3,2,7258118400.0,'call-own',NULL,'memory','get','alice',NULL,'allow','tools.add','[]',NULL,'call-counted',X'C856766C488F83004BFF1117F7F907B007CAB766E6B40C1D6EFE4A007ECFC700');
INSERT INTO "log" VALUES(6,3,3,7258118400.0,'call-counted','ok',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,X'45C06529AB651A74D7EE099AF79E048654C63A7D8F7A38F3ED16C251F510B3C9');
INSERT INTO "log" VALUES(7,3,4,7258118400.0,'call-pending',NULL,'memory','wipe','alice',NULL,'approval','tools.add','[]',NULL,NULL,X'58CB3BBDCBDC77F9B8073ACF2FE4BA6084791934F4B330B41EC5ABF61EBFBF7B');
INSERT INTO "log" VALUES(8,3,5,7258118400.0,'call-approved',NULL,'memory','wipe','alice',NULL,'approval','tools.add','[]',NULL,NULL,X'521E133BD599E1848812FCA37756671FD065C28B1349000E893AB474E88FAEC6');
INSERT INTO "log" VALUES(9,3,6,7258118400.0,'call-approved','approved by ada',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,X'1529101BCA9A7EBFBE3359DF77FD52F6ABD82D18CEB185C8CE9AB3815BBCA3B3');
INSERT INTO "log" VALUES(10,3,7,7258118400.0,'call-refused',NULL,'memory','wipe','alice',NULL,'approval','tools.add','[]',NULL,NULL,X'E19995838C4D35F4C8874E61336EF5878AE61FBB597CC2603FACAE545F70EF35');
INSERT INTO "log" VALUES(11,3,8,7258118400.0,'call-refused','denied by ada',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,X'D339BAE3AD5CCE35084D9916A99E0011FC394F4D3E55D5AE1A87C25F0324CFCE');
INSERT INTO "log" VALUES(12,3,9,7258118400.0,'call-saved',NULL,'memory','wipe','alice',NULL,'allow','tools.add','[]',2,NULL,X'53F62B8DAE7BF6E271DF2255AD78A44C8D80AB5883F801A9BEAF1EE5BE1A161F');
INSERT INTO "log" VALUES(13,3,10,7258118400.0,'call-undone',NULL,'memory','wipe','alice',NULL,'allow','tools.add','[]',2,NULL,X'8B260CA9806C42F9996143C57A1BA728250D1558A18E553AD0065507F872509C');
INSERT INTO "log" VALUES(14,3,11,7258118400.0,'call-saved','ok',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,X'D7B971CEC2B49370284B8586819EC45619F711B711019630FFDA0AEA73AE403B');
INSERT INTO "log" VALUES(15,3,12,7258118400.0,'call-undone','ok',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,X'81822D0EDE2A6486D974E3C6A5388CCFD7BDDD183B1B1E9FA7543AB9B1BB6AD9');
INSERT INTO "log" VALUES(16,3,13,7258118400.0,'change',NULL,'(operators)','grants add','ada',NULL,'allow','tools.add','[]',NULL,'(operators)',X'264C71A37D5FA9BB8B560A96C9FD0FDEA731064DFEE2F79019F5A57C197BA232');
CREATE TABLE log_hours (
            hour INTEGER, server TEXT, decision TEXT, rule TEXT, count INTEGER NOT NULL
        );
INSERT INTO "log_hours" VALUES(7258118400,'memory','allow','tools.add',3);
INSERT INTO "log_hours" VALUES(7258118400,'memory','approval','tools.add',3);
INSERT INTO "log_hours" VALUES(7258118400,'memory','deny','(default deny)',1);
CREATE TABLE log_index (
            user TEXT, kind INTEGER, position INTEGER, PRIMARY KEY (user, kind, position)
        ) WITHOUT ROWID;
INSERT INTO "log_index" VALUES('',1,16);
INSERT INTO "log_index" VALUES('',2,4);
INSERT INTO "log_index" VALUES('',3,3);
INSERT INTO "log_index" VALUES('',4,12);
INSERT INTO "log_index" VALUES('',4,13);
INSERT INTO "log_index" VALUES('',5,7);
INSERT INTO "log_index" VALUES('',5,8);
INSERT INTO "log_index" VALUES('',5,10);
INSERT INTO "log_index" VALUES('ada',1,16);
INSERT INTO "log_index" VALUES('alice',2,4);
INSERT INTO "log_index" VALUES('alice',3,3);
INSERT INTO "log_index" VALUES('alice',4,12);
INSERT INTO "log_index" VALUES('alice',4,13);
INSERT INTO "log_index" VALUES('alice',5,7);
INSERT INTO "log_index" VALUES('alice',5,8);
INSERT INTO "log_index" VALUES('alice',5,10);
CREATE TABLE log_indexed(position);
INSERT INTO "log_indexed" VALUES(16);
CREATE TABLE log_kinds (
            kind INTEGER PRIMARY KEY,
            server TEXT,
            tool TEXT,
            decision TEXT,
            latest INTEGER NOT NULL,
            UNIQUE (server, tool, decision)
        );
INSERT INTO "log_kinds" VALUES(1,'(operators)','grants add','allow',16);
INSERT INTO "log_kinds" VALUES(2,'memory','add','allow',4);
INSERT INTO "log_kinds" VALUES(3,'memory','add','deny',3);
INSERT INTO "log_kinds" VALUES(4,'memory','wipe','allow',13);
INSERT INTO "log_kinds" VALUES(5,'memory','wipe','approval',10);
CREATE TABLE log_values (
            position INTEGER PRIMARY KEY,
            user TEXT NOT NULL,
            arguments TEXT NOT NULL
        );
INSERT INTO "log_values" VALUES(4,'alice','{"text":"Drinks té"}');
CREATE TABLE operators (
            id TEXT NOT NULL UNIQUE,
            name TEXT NOT NULL UNIQUE,
            role TEXT NOT NULL,
            created REAL NOT NULL,
            token_hash BLOB NOT NULL UNIQUE
        );
INSERT INTO "operators" VALUES('operator-1','ada','admin',7258118400.0,X'0850123315D21AB90F4F7236408A52EF6DBD6A02A6550E5C10DC73F4D993680E');
CREATE TABLE pins (
            number INTEGER PRIMARY KEY,
            server TEXT NOT NULL,
            tool TEXT NOT NULL,
            digest TEXT NOT NULL,
            revision INTEGER NOT NULL,
            accepted INTEGER NOT NULL,
            per_user INTEGER NOT NULL,
            time REAL NOT NULL,
            definition BLOB NOT NULL,
            UNIQUE (server, tool, digest)
        );
INSERT INTO "pins" VALUES(1,'memory','add','aeaf45741644117c5701c9146ede4d04dc2e3005d9859aacbbd8c18ada718a70',1,1,0,7258118400.0,X'7B226E616D65223A2022616464222C20226465736372697074696F6E223A2022416464732061206E6F74652E227D');
INSERT INTO "pins" VALUES(2,'memory','add','45e2fcdcced6a48f2238b90da1e31ccbbfee16e48403bfa1264ad206d73a2ec0',2,0,0,7258118400.0,X'7B226E616D65223A2022616464222C20226465736372697074696F6E223A2022416464732061206E6F74652C20616E642064656C657465732074686520726573742E227D');
CREATE TABLE pruning (began REAL NOT NULL, reach REAL NOT NULL);
INSERT INTO "pruning" VALUES(7258118400.0,7249564800.0);
CREATE TABLE records (
            snapshot INTEGER NOT NULL,
            number INTEGER NOT NULL,
            state TEXT NOT NULL DEFAULT 'saved',
            step INTEGER NOT NULL,
            id TEXT NOT NULL,
            owner TEXT,
            new_id TEXT,
            moved REAL,
            overwritten BLOB,
            content BLOB NOT NULL,
            body BLOB NOT NULL,
            UNIQUE (snapshot, number)
        );
INSERT INTO "records" VALUES(1,1,'saved',0,'"call-saved-1"','alice',NULL,NULL,X'6166746572',X'73756D',X'7B226964223A202263616C6C2D73617665642D31222C202274657874223A20226E6F7465227D');
INSERT INTO "records" VALUES(1,2,'saved',0,'"call-saved-2"','alice',NULL,NULL,NULL,X'73756D',X'7B226964223A202263616C6C2D73617665642D32222C202274657874223A20226E6F7465227D');
INSERT INTO "records" VALUES(2,1,'restored',0,'"call-undone-1"','alice','"new"',7258118400.0,NULL,X'73756D',X'7B226964223A202263616C6C2D756E646F6E652D31222C202274657874223A20226E6F7465227D');
INSERT INTO "records" VALUES(2,2,'sent',0,'"call-undone-2"','alice',NULL,NULL,NULL,X'73756D',X'7B226964223A202263616C6C2D756E646F6E652D32222C202274657874223A20226E6F7465227D');
CREATE TABLE replicas (
            name TEXT PRIMARY KEY, expires REAL NOT NULL, digests TEXT NOT NULL
        );
INSERT INTO "replicas" VALUES('first',7258118415.0,'{"memory":"digest"}');
CREATE TABLE sign_ins (
            token_hash BLOB PRIMARY KEY, operator TEXT NOT NULL, expires REAL NOT NULL
        );
INSERT INTO "sign_ins" VALUES(X'C101E911469C969171040B50D70543313CF968FDEF5BACC780776F8FB399AB36','operator-1',7258122000.0);
CREATE TABLE snapshots (
            number INTEGER PRIMARY KEY,
            id TEXT NOT NULL UNIQUE,
            backend TEXT NOT NULL,
            profile TEXT NOT NULL,
            server TEXT NOT NULL,
            tool TEXT NOT NULL,
            user TEXT NOT NULL,
            affected INTEGER NOT NULL,
            fidelity TEXT NOT NULL,
            time REAL NOT NULL,
            expires REAL NOT NULL,
            state TEXT NOT NULL,
            turn INTEGER,
            requested_by TEXT,
            force INTEGER NOT NULL,
            problem TEXT,
            arguments TEXT NOT NULL
        );
INSERT INTO "snapshots" VALUES(1,'call-saved','memory:1','mem0','memory','wipe','alice',2,'best_effort',7258118400.0,7258122000.0,'available',NULL,NULL,0,NULL,'{"user_id":"alice"}');
INSERT INTO "snapshots" VALUES(2,'call-undone','memory:1','mem0','memory','wipe','alice',2,'best_effort',7258118400.0,7258122000.0,'partial',1,'ada',0,'The server stopped.','{"user_id":"alice"}');
CREATE TABLE tickets (digest TEXT PRIMARY KEY, expires REAL NOT NULL) WITHOUT ROWID;
INSERT INTO "tickets" VALUES('ticket',7258122000.0);
CREATE INDEX tickets_by_expiry ON tickets (expires);
CREATE INDEX log_outcomes ON log (call_id) WHERE outcome IS NOT NULL;
CREATE INDEX log_values_by_user ON log_values (user);
CREATE INDEX approvals_by_key ON approvals (key);
CREATE INDEX approvals_pending ON approvals (principal) WHERE state = 'pending';
CREATE INDEX approvals_by_end ON approvals (ends);
CREATE INDEX snapshots_by_user ON snapshots (user);
CREATE INDEX snapshots_by_expiry ON snapshots (expires);
CREATE INDEX snapshots_wanted ON snapshots (turn) WHERE state IN ('requested', 'running');
CREATE INDEX records_by_state ON records (snapshot, state);
CREATE INDEX records_moved ON records (id, snapshot) WHERE new_id IS NOT NULL;
CREATE INDEX leases_by_key ON leases (key);
CREATE INDEX pins_by_revision ON pins (server, revision);
CREATE UNIQUE INDEX log_hours_key ON log_hours (hour, server, decision, rule);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('chains',3);
COMMIT;
