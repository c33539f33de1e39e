BEGIN TRANSACTION;
CREATE TABLE agentq_entries (
	namespace TEXT NOT NULL, 
	space TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	field TEXT NOT NULL, 
	value TEXT NOT NULL, 
	PRIMARY KEY (namespace, space, "key", field)
);
INSERT INTO "agentq_entries" VALUES('local-1','thread.b6719d3a898253628ab24b42caa39e64','space:thread.b6719d3a898253628ab24b42caa39e64:history','49b46bb00bf0d75e','70981390416543de + [{"role":"assistant","parts":[{"type":"text","text":74f93458663529bd97c84b43907aebae}],"id":"baacd9003c2b","paused":false}]');
INSERT INTO "agentq_entries" VALUES('local-1','thread.b6719d3a898253628ab24b42caa39e64','space:thread.b6719d3a898253628ab24b42caa39e64:history','70981390416543de','fd7eb891f41f8b58 + [{"role":"tool","parts":[{"type":"tool_result","call_id":"call_9c82ee1bf3502497_0","name":"echo","text":74f93458663529bd97c84b43907aebae,"media":[],"is_error":false}],"id":"da9a1ade646b","paused":false}]');
INSERT INTO "agentq_entries" VALUES('local-1','thread.b6719d3a898253628ab24b42caa39e64','space:thread.b6719d3a898253628ab24b42caa39e64:history','fd7eb891f41f8b58','c4f4087ce08dbdfd + [{"role":"assistant","parts":[{"type":"tool_call","id":"call_9c82ee1bf3502497_0","name":"echo","arguments":{"input":74f93458663529bd97c84b43907aebae}}],"id":"886408f9d1e6","paused":false}]');
INSERT INTO "agentq_entries" VALUES('local-1','thread.b6719d3a898253628ab24b42caa39e64','space:thread.b6719d3a898253628ab24b42caa39e64:history','c4f4087ce08dbdfd','- + [{"role":"user","parts":[{"type":"text","text":"Go."}],"id":"4625356a43d4","paused":false}]');
INSERT INTO "agentq_entries" VALUES('local-1','thread.b6719d3a898253628ab24b42caa39e64','space:thread.b6719d3a898253628ab24b42caa39e64:texts','74f93458663529bd97c84b43907aebae','"xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"');
INSERT INTO "agentq_entries" VALUES('local-1','thread.b6719d3a898253628ab24b42caa39e64','space:thread.b6719d3a898253628ab24b42caa39e64:texts','208e146223e44a09ca5fecc678a12145','{"model":"scripted","tools":[{"name":"echo","description":"Hands a task to the agent echo.","schema":{"properties":{"input":{"title":"Input","type":"string"}},"required":["input"],"title":"echo","type":"object"},"strict":false}],"allow_tools":true,"parallel_calls":true,"output_schema":null,"max_tokens":16000,"effort":null}');
CREATE TABLE agentq_groups (
	namespace TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	id TEXT NOT NULL, 
	tenant TEXT, 
	position BIGINT NOT NULL, 
	fields TEXT NOT NULL, 
	PRIMARY KEY (namespace, kind, id)
);
INSERT INTO "agentq_groups" VALUES('local-1','thread','thread.b6719d3a898253628ab24b42caa39e64','ea3ef7bd522e0a22608cfd025eb08280',17985211347061,'{"last_run": "a5be2335fd5943aaab8078c479517049", "format": "2", "name": "t", "indexes": "threads threads:ea3ef7bd522e0a22608cfd025eb08280", "updated": "1798521135153", "tenant": "acme", "agent": "boss", "kept_until": "1801113135679", "bytes": "3400", "head": "49b46bb00bf0d75e"}');
INSERT INTO "agentq_groups" VALUES('local-1','batch','97b1b804ec2847b5a45a5b7925abcccf','ea3ef7bd522e0a22608cfd025eb08280',17985211347063,'{"record": "{\"created\":1798521135693,\"tenant\":\"acme\",\"sequence\":17985211347063,\"id\":\"97b1b804ec2847b5a45a5b7925abcccf\",\"agent\":\"flaky\",\"size\":1}", "missing": "0", "queued": "0", "failed": "1", "running": "0", "told": "1", "indexes": "batches:all batches:agent:flaky batches:tenant:ea3ef7bd522e0a22608cfd025eb08280", "fingerprint": "6d8b50bcec8dd9287b45e719", "ended": "1798521135743", "budget": "{}"}');
CREATE TABLE agentq_keys (
	namespace TEXT NOT NULL, 
	owner TEXT NOT NULL, 
	page BIGINT NOT NULL, 
	content TEXT NOT NULL, 
	PRIMARY KEY (namespace, owner, page)
);
INSERT INTO "agentq_keys" VALUES('local-1','run 02103f343e5c51b602b36b29f23694cd 17985211347062',0,'[{"key":"run:02103f343e5c51b602b36b29f23694cd","type":"hash","items":[["input","\u000174f93458663529bd97c84b43907aebae"],["output","\u000174f93458663529bd97c84b43907aebae"],["checkpoint:1","{\"phase\":\"running\",\"node\":\"execute\",\"value\":{\"json\":\u000174f93458663529bd97c84b43907aebae},\"scope\":{},\"frames\":[{}],\"children\":1}"]]},{"key":"run:02103f343e5c51b602b36b29f23694cd:events","type":"stream","items":[["1798521135443-0","type","run_started","step","","node","","attempt","1","data","{\"parent\":\"a5be2335fd5943aaab8078c479517049\",\"agent\":\"echo\",\"parent_step\":\"2.1.1\"}"],["1798521135443-1","type","edge_taken","step","0","node","start","attempt","1","data","{\"target\":\"execute\"}"],["1798521135457-0","type","node_started","step","1","node","execute","attempt","1","data","{\"worker\":\"local\"}"],["1798521135457-1","type","node_finished","step","1","node","execute","attempt","1","data","{\"seconds\":0.001,\"worker\":\"local\"}"],["1798521135484-0","type","edge_taken","step","0","node","execute","attempt","1","data","{\"target\":\"finish\"}"],["1798521135484-1","type","run_ended","step","","node","","attempt","1","data","{\"status\":\"succeeded\"}"]]}]');
INSERT INTO "agentq_keys" VALUES('local-1','run a5be2335fd5943aaab8078c479517049 17985211347061',0,'[{"key":"run:a5be2335fd5943aaab8078c479517049","type":"hash","items":[["opening","[{\"role\":\"user\",\"parts\":[{\"type\":\"text\",\"text\":\"Go.\"}],\"id\":\"bb6c70411d8c\",\"paused\":false}]"],["checkpoint:3","{\"phase\":\"running\",\"node\":\"send\",\"value\":{\"json\":[{\"type\":\"tool_result\",\"call_id\":\"call_9c82ee1bf3502497_0\",\"name\":\"echo\",\"text\":\u000174f93458663529bd97c84b43907aebae,\"media\":[],\"is_error\":false}]},\"scope\":{\"head\":\"fd7eb891f41f8b58\"},\"frames\":[{}],\"children\":3}"],["input","\"Go.\""],["output","\u000174f93458663529bd97c84b43907aebae"],["checkpoint:1","{\"phase\":\"running\",\"node\":\"ask\",\"value\":{\"json\":\"Go.\",\"type\":[\"str\"]},\"scope\":{},\"frames\":[{}],\"children\":1}"],["checkpoint:2","{\"phase\":\"running\",\"node\":\"execute\",\"value\":{\"json\":[{\"type\":\"tool_call\",\"id\":\"call_9c82ee1bf3502497_0\",\"name\":\"echo\",\"arguments\":{\"input\":\u000174f93458663529bd97c84b43907aebae}}]},\"scope\":{\"head\":\"fd7eb891f41f8b58\"},\"frames\":[{}],\"children\":2}"]]},{"key":"run:a5be2335fd5943aaab8078c479517049:events","type":"stream","items":[["1798521135205-0","type","run_started","step","","node","","attempt","1","data","{\"agent\":\"boss\"}"],["1798521135205-1","type","edge_taken","step","0","node","start","attempt","1","data","{\"target\":\"ask\"}"],["1798521135351-0","type","node_started","step","1","node","ask","attempt","1","data","{\"worker\":\"local\"}"],["1798521135351-1","type","model_started","step","1","node","ask","attempt","1","data","{\"record\":{\"slot\":1,\"system\":\"\",\"setup\":\u0001208e146223e44a09ca5fecc678a12145,\"head\":\"c4f4087ce08dbdfd\"},\r\"model\":\"scripted\",\"worker\":\"local\",\"provider\":null}"],["1798521135351-2","type","model_finished","step","1","node","ask","attempt","1","data","{\"model\":\"scripted\",\"stop_reason\":\"tool_use\",\"usage\":{\"input_tokens\":1,\"output_tokens\":11},\"seconds\":0.027,\"provider\":null}"],["1798521135351-3","type","_billed","step","1","node","ask","attempt","1","data","{\"record\":{\"message\":{\"role\":\"assistant\",\"parts\":[{\"type\":\"tool_call\",\"id\":\"\",\"name\":\"echo\",\"arguments\":{\"input\":\u000174f93458663529bd97c84b43907aebae}}],\"paused\":false}},\r\"model\":\"scripted\",\"usage\":{\"input_tokens\":1.0,\"output_tokens\":11.0,\"model_calls\":1.0,\"usd\":0.023},\"stop_reason\":\"tool_use\"}"],["1798521135396-0","type","node_finished","step","1","node","ask","attempt","1","data","{\"seconds\":0.089,\"worker\":\"local\"}"],["1798521135419-0","type","edge_taken","step","0","node","ask","attempt","1","data","{\"target\":\"execute\"}"],["1798521135419-1","type","node_started","step","2","node","execute","attempt","1","data","{\"worker\":\"local\"}"],["1798521135419-2","type","tool_called","step","2.1","node","execute","attempt","1","data","{\"tool\":\"echo\",\"call_id\":\"call_9c82ee1bf3502497_0\",\"arguments\":{\"input\":\u000174f93458663529bd97c84b43907aebae}}"],["1798521135432-0","type","tool_started","step","2.1","node","execute","attempt","1","data","{\"tool\":\"echo\",\"call_id\":\"call_9c82ee1bf3502497_0\",\"arguments\":{\"input\":\u000174f93458663529bd97c84b43907aebae},\"worker\":\"local\"}"],["1798521135432-1","type","step_waiting","step","2.1.1","node","execute","attempt","1","data","{\"reason\":\"the child run 02103f343e5c51b602b36b29f23694cd\",\"code\":\"child_run\"}"],["1798521135523-0","type","tool_finished","step","2.1","node","execute","attempt","1","data","{\"tool\":\"echo\",\"call_id\":\"call_9c82ee1bf3502497_0\",\"is_error\":false,\"result\":\u000174f93458663529bd97c84b43907aebae,\"seconds\":0.01,\"worker\":\"local\"}"],["1798521135543-0","type","node_finished","step","2","node","execute","attempt","1","data","{}"],["1798521135543-1","type","edge_taken","step","0","node","execute","attempt","1","data","{\"target\":\"send\"}"],["1798521135656-0","type","node_started","step","3","node","send","attempt","1","data","{\"worker\":\"local\"}"],["1798521135668-0","type","model_started","step","3","node","send","attempt","1","data","{\"record\":{\"slot\":1,\"system\":\"\",\"setup\":\u0001208e146223e44a09ca5fecc678a12145,\"head\":\"70981390416543de\"},\r\"model\":\"scripted\",\"worker\":\"local\",\"provider\":null}"],["1798521135668-1","type","text_delta","step","3","node","send","attempt","1","data","{\"text\":\u000174f93458663529bd97c84b43907aebae}"],["1798521135668-2","type","model_finished","step","3","node","send","attempt","1","data","{\"model\":\"scripted\",\"stop_reason\":\"end_turn\",\"usage\":{\"input_tokens\":151,\"output_tokens\":151},\"seconds\":0.004,\"provider\":null}"],["1798521135668-3","type","_billed","step","3","node","send","attempt","1","data","{\"record\":{\"message\":{\"role\":\"assistant\",\"parts\":[{\"type\":\"text\",\"text\":\u000174f93458663529bd97c84b43907aebae}],\"paused\":false}},\r\"model\":\"scripted\",\"usage\":{\"input_tokens\":151.0,\"output_tokens\":151.0,\"model_calls\":1.0,\"usd\":0.453},\"stop_reason\":\"end_turn\"}"],["1798521135669-0","type","node_finished","step","3","node","send","attempt","1","data","{\"seconds\":0.096,\"worker\":\"local\"}"],["1798521135679-0","type","edge_taken","step","0","node","send","attempt","1","data","{\"target\":\"finish\"}"],["1798521135679-1","type","run_ended","step","","node","","attempt","1","data","{\"status\":\"succeeded\"}"]]},{"key":"run:a5be2335fd5943aaab8078c479517049:tree","type":"stream","items":[["1798521135443-0","run","02103f343e5c51b602b36b29f23694cd","at","1798521135443-0"],["1798521135443-1","run","02103f343e5c51b602b36b29f23694cd","at","1798521135443-1"],["1798521135457-0","run","02103f343e5c51b602b36b29f23694cd","at","1798521135457-0"],["1798521135457-1","run","02103f343e5c51b602b36b29f23694cd","at","1798521135457-1"],["1798521135484-0","run","02103f343e5c51b602b36b29f23694cd","at","1798521135484-0"],["1798521135484-1","run","02103f343e5c51b602b36b29f23694cd","at","1798521135484-1"]]}]');
INSERT INTO "agentq_keys" VALUES('local-1','thread thread.b6719d3a898253628ab24b42caa39e64',0,'[]');
INSERT INTO "agentq_keys" VALUES('local-1','run c32b8e565929235d92a6fdb808f93087 17985211347063',0,'[{"key":"run:c32b8e565929235d92a6fdb808f93087","type":"hash","items":[["input","\"a\""],["input:1","{\"phase\":\"running\",\"node\":\"execute\",\"value\":{\"json\":\"a\"},\"scope\":{},\"frames\":[{}],\"children\":1}"],["input:0","{\"phase\":\"running\",\"node\":\"execute\",\"value\":{\"json\":\"a\"},\"scope\":{},\"frames\":[{}],\"children\":1}"],["checkpoint:1","{\"phase\":\"running\",\"node\":\"execute\",\"value\":{\"json\":\"a\"},\"scope\":{},\"frames\":[{}],\"children\":1}"]]},{"key":"run:c32b8e565929235d92a6fdb808f93087:steps","type":"hash","items":[["1","{\"code\":\"a31b6b4eaf30\",\"parent\":\"0\",\"priority\":6,\"node\":\"execute\",\"worker\":\"local\",\"asked\":\"node\",\"added_version\":\"a31b6b4eaf30\",\"timeout\":3600000,\"slot\":0,\"id\":\"1\",\"queue\":\"local\",\"state\":\"stopped\",\"claimed\":1798521135726,\"kind\":\"node\",\"name\":\"flaky.execute\",\"commits\":1}"],["0","{\"id\":\"0\",\"pending\":1,\"resumed\":true,\"queue\":\"local\",\"state\":\"blocked\",\"name\":\"flaky.dispatch\",\"priority\":6,\"kind\":\"dispatch\",\"worker\":\"local\",\"commits\":1}"]]},{"key":"run:c32b8e565929235d92a6fdb808f93087:events","type":"stream","items":[["1798521135711-0","type","run_started","step","","node","","attempt","1","data","{\"agent\":\"flaky\"}"],["1798521135711-1","type","edge_taken","step","0","node","start","attempt","1","data","{\"target\":\"execute\"}"],["1798521135743-0","type","node_started","step","1","node","execute","attempt","1","data","{\"worker\":\"local\"}"],["1798521135743-1","type","_raised","step","1","node","execute","attempt","1","data","{\"record\":{\"traceback\":\"Traceback (most recent call last):\\n  File \\\"/app/tests/compat/make_archive.py\\\", line 25, in flaky\\n    raise RunFailed(\\\"Not yet.\\\", \\\"flaky\\\")\\nagentq.errors.RunFailed: Not yet.\\n\"},\r\"error\":\"Not yet.\"}"],["1798521135743-2","type","_raised","step","1","node","execute","attempt","1","data","{\"record\":{\"traceback\":\"Traceback (most recent call last):\\n  File \\\"/app/tests/compat/make_archive.py\\\", line 25, in flaky\\n    raise RunFailed(\\\"Not yet.\\\", \\\"flaky\\\")\\nagentq.errors.RunFailed: Not yet.\\n\"},\r\"error\":\"The node ''execute'' failed: Not yet.\"}"],["1798521135743-3","type","run_ended","step","","node","","attempt","1","data","{\"status\":\"failed\",\"message\":\"The node ''execute'' failed: Not yet.\",\"code\":\"flaky\"}"]]}]');
INSERT INTO "agentq_keys" VALUES('local-1','batch 97b1b804ec2847b5a45a5b7925abcccf',0,'[{"key":"batch:97b1b804ec2847b5a45a5b7925abcccf:ended","type":"list","items":[["0","c32b8e565929235d92a6fdb808f93087"]]}]');
CREATE TABLE agentq_listings (
	namespace TEXT NOT NULL, 
	name TEXT NOT NULL, 
	sequence BIGINT NOT NULL, 
	run_id TEXT NOT NULL, 
	PRIMARY KEY (namespace, name, sequence, run_id)
);
INSERT INTO "agentq_listings" VALUES('local-1','metadata:40aef3d21dc7faecd263df85',17985211347062,'02103f343e5c51b602b36b29f23694cd');
INSERT INTO "agentq_listings" VALUES('local-1','tenant:ea3ef7bd522e0a22608cfd025eb08280',17985211347062,'02103f343e5c51b602b36b29f23694cd');
INSERT INTO "agentq_listings" VALUES('local-1','agent:echo',17985211347062,'02103f343e5c51b602b36b29f23694cd');
INSERT INTO "agentq_listings" VALUES('local-1','parent:a5be2335fd5943aaab8078c479517049',17985211347062,'02103f343e5c51b602b36b29f23694cd');
INSERT INTO "agentq_listings" VALUES('local-1','status:succeeded',17985211347062,'02103f343e5c51b602b36b29f23694cd');
INSERT INTO "agentq_listings" VALUES('local-1','agent:boss',17985211347061,'a5be2335fd5943aaab8078c479517049');
INSERT INTO "agentq_listings" VALUES('local-1','metadata:40aef3d21dc7faecd263df85',17985211347061,'a5be2335fd5943aaab8078c479517049');
INSERT INTO "agentq_listings" VALUES('local-1','tenant:ea3ef7bd522e0a22608cfd025eb08280',17985211347061,'a5be2335fd5943aaab8078c479517049');
INSERT INTO "agentq_listings" VALUES('local-1','thread:thread.b6719d3a898253628ab24b42caa39e64',17985211347061,'a5be2335fd5943aaab8078c479517049');
INSERT INTO "agentq_listings" VALUES('local-1','status:succeeded',17985211347061,'a5be2335fd5943aaab8078c479517049');
INSERT INTO "agentq_listings" VALUES('local-1','batch:97b1b804ec2847b5a45a5b7925abcccf',17985211347063,'c32b8e565929235d92a6fdb808f93087');
INSERT INTO "agentq_listings" VALUES('local-1','status:failed',17985211347063,'c32b8e565929235d92a6fdb808f93087');
INSERT INTO "agentq_listings" VALUES('local-1','tenant:ea3ef7bd522e0a22608cfd025eb08280',17985211347063,'c32b8e565929235d92a6fdb808f93087');
INSERT INTO "agentq_listings" VALUES('local-1','agent:flaky',17985211347063,'c32b8e565929235d92a6fdb808f93087');
CREATE TABLE agentq_model_calls (
	namespace TEXT NOT NULL, 
	run_id TEXT NOT NULL, 
	sequence BIGINT NOT NULL, 
	tenant TEXT, 
	agent TEXT NOT NULL, 
	number BIGINT NOT NULL, 
	step TEXT NOT NULL, 
	node TEXT NOT NULL, 
	attempt BIGINT NOT NULL, 
	started_at DATETIME NOT NULL, 
	ended_at DATETIME, 
	model TEXT NOT NULL, 
	provider TEXT, 
	replied BOOLEAN NOT NULL, 
	stop_reason TEXT, 
	error_code TEXT, 
	input_tokens BIGINT NOT NULL, 
	output_tokens BIGINT NOT NULL, 
	cache_read_tokens BIGINT NOT NULL, 
	cache_write_tokens BIGINT NOT NULL, 
	cost_usd DOUBLE, 
	PRIMARY KEY (namespace, run_id, sequence, number)
);
INSERT INTO "agentq_model_calls" VALUES('local-1','a5be2335fd5943aaab8078c479517049',17985211347061,'acme','boss',1,'1','ask',1,'2026-12-29 05:12:15.324000','2026-12-29 05:12:15.351000','scripted',NULL,1,'tool_use',NULL,1,11,0,0,0.023);
INSERT INTO "agentq_model_calls" VALUES('local-1','a5be2335fd5943aaab8078c479517049',17985211347061,'acme','boss',2,'3','send',1,'2026-12-29 05:12:15.664000','2026-12-29 05:12:15.668000','scripted',NULL,1,'end_turn',NULL,151,151,0,0,0.453);
CREATE TABLE agentq_runs (
	namespace TEXT NOT NULL, 
	run_id TEXT NOT NULL, 
	sequence BIGINT NOT NULL, 
	tenant TEXT, 
	agent TEXT NOT NULL, 
	status TEXT NOT NULL, 
	thread TEXT, 
	batch TEXT, 
	batch_key TEXT, 
	parent TEXT, 
	forked_from TEXT, 
	metadata JSON, 
	input JSON, 
	output JSON, 
	error_code TEXT, 
	error_message TEXT, 
	created_at DATETIME NOT NULL, 
	started_at DATETIME, 
	ended_at DATETIME NOT NULL, 
	steps BIGINT NOT NULL, 
	model_calls BIGINT NOT NULL, 
	input_tokens BIGINT NOT NULL, 
	output_tokens BIGINT NOT NULL, 
	cache_read_tokens BIGINT NOT NULL, 
	cache_write_tokens BIGINT NOT NULL, 
	cost_usd DOUBLE, 
	space TEXT NOT NULL, 
	revision BIGINT NOT NULL, 
	record TEXT NOT NULL, 
	PRIMARY KEY (namespace, run_id, sequence)
);
INSERT INTO "agentq_runs" VALUES('local-1','02103f343e5c51b602b36b29f23694cd',17985211347062,'acme','echo','succeeded',NULL,NULL,NULL,'a5be2335fd5943aaab8078c479517049',NULL,'{"order": "17"}','"xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"','"xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"',NULL,NULL,'2026-12-29 05:12:15.432000','2026-12-29 05:12:15.443000','2026-12-29 05:12:15.484000',1,0,0,0,0,0,0.0,'thread.b6719d3a898253628ab24b42caa39e64',1,'{"indexes":"all agent:echo tenant:ea3ef7bd522e0a22608cfd025eb08280 parent:a5be2335fd5943aaab8078c479517049 metadata:40aef3d21dc7faecd263df85","sequence":17985211347062,"active":0,"parent":"a5be2335fd5943aaab8078c479517049","retention":604800000,"space":"thread.b6719d3a898253628ab24b42caa39e64","queue":"local","sent":true,"bytes":91,"ancestors":"a5be2335fd5943aaab8078c479517049","priority":0,"thread_retention":2592000000,"format":2,"tenant":"acme","visits":1,"created":1798521135432,"revision":1,"status":"succeeded","started":1798521135443,"id":"02103f343e5c51b602b36b29f23694cd","versions":["a31b6b4eaf30"],"max_steps":200,"ended":1798521135484,"metadata":{"order":"17"},"held":true,"events":4,"model":"claude-sonnet-5-6","delivering":{"archive":true},"agent":"echo","parent_step":"2.1.1"}');
INSERT INTO "agentq_runs" VALUES('local-1','a5be2335fd5943aaab8078c479517049',17985211347061,'acme','boss','succeeded','t',NULL,NULL,NULL,NULL,'{"order": "17"}','"Go."','"xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"',NULL,NULL,'2026-12-29 05:12:15.153000','2026-12-29 05:12:15.205000','2026-12-29 05:12:15.679000',3,2,152,162,0,0,0.476,'thread.b6719d3a898253628ab24b42caa39e64',1,'{"retention":604800000,"descendants":1,"status":"succeeded","thread_bytes":3400,"bytes":3400,"revision":1,"started":1798521135205,"versions":["52f4c409e647"],"queue":"local","model":"scripted","delivering":{"archive":true},"usage":{"cache_read_tokens":0,"output_tokens":162,"cache_write_tokens":0,"input_tokens":152,"usd":0.476,"model_calls":2},"indexes":"all agent:boss tenant:ea3ef7bd522e0a22608cfd025eb08280 thread:thread.b6719d3a898253628ab24b42caa39e64 metadata:40aef3d21dc7faecd263df85","sequence":17985211347061,"active":0,"sent":true,"thread":"t","in_thread":true,"thread_retention":2592000000,"priority":3,"visits":3,"head":"49b46bb00bf0d75e","fingerprint":"0ac427f002efbf4186e796e7","created":1798521135153,"max_steps":200,"metadata":{"order":"17"},"space":"thread.b6719d3a898253628ab24b42caa39e64","held":true,"events":18,"ended":1798521135679,"id":"a5be2335fd5943aaab8078c479517049","agent":"boss","tenant":"acme","format":2}');
INSERT INTO "agentq_runs" VALUES('local-1','c32b8e565929235d92a6fdb808f93087',17985211347063,'acme','flaky','failed',NULL,'97b1b804ec2847b5a45a5b7925abcccf','0',NULL,NULL,'{}','"a"',NULL,'flaky','The node ''execute'' failed: Not yet.','2026-12-29 05:12:15.693000','2026-12-29 05:12:15.711000','2026-12-29 05:12:15.743000',1,0,0,0,0,0,0.0,'c32b8e565929235d92a6fdb808f93087',1,'{"indexes":"all agent:flaky tenant:ea3ef7bd522e0a22608cfd025eb08280 batch:97b1b804ec2847b5a45a5b7925abcccf","sequence":17985211347063,"active":0,"thread_retention":2592000000,"retention":604800000,"priority":6,"status":"failed","sent":true,"bytes":278,"key":"0","id":"c32b8e565929235d92a6fdb808f93087","space":"c32b8e565929235d92a6fdb808f93087","format":2,"tenant":"acme","visits":1,"created":1798521135693,"revision":1,"queue":"local","started":1798521135711,"fingerprint":"6d8b50bcec8dd9287b45e719","versions":["a31b6b4eaf30"],"max_steps":200,"ended":1798521135743,"batch":"97b1b804ec2847b5a45a5b7925abcccf","held":true,"events":3,"model":"claude-sonnet-5-6","delivering":{"archive":true},"agent":"flaky","error":{"message":"The node ''execute'' failed: Not yet.","raised_at":"1798521135743-2","node":"execute","code":"flaky"}}');
CREATE TABLE agentq_tool_calls (
	namespace TEXT NOT NULL, 
	run_id TEXT NOT NULL, 
	sequence BIGINT NOT NULL, 
	tenant TEXT, 
	agent TEXT NOT NULL, 
	number BIGINT NOT NULL, 
	step TEXT NOT NULL, 
	node TEXT NOT NULL, 
	attempt BIGINT NOT NULL, 
	started_at DATETIME NOT NULL, 
	ended_at DATETIME, 
	tool TEXT NOT NULL, 
	call_id TEXT NOT NULL, 
	arguments JSON, 
	is_error BOOLEAN, 
	seconds DOUBLE, 
	worker TEXT NOT NULL, 
	PRIMARY KEY (namespace, run_id, sequence, number)
);
INSERT INTO "agentq_tool_calls" VALUES('local-1','a5be2335fd5943aaab8078c479517049',17985211347061,'acme','boss',1,'2.1','execute',1,'2026-12-29 05:12:15.432000','2026-12-29 05:12:15.523000','echo','call_9c82ee1bf3502497_0','{"input": "xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"}',0,0.01,'local');
CREATE TABLE agentq_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT agentq_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "agentq_version" VALUES('0001');
CREATE INDEX agentq_groups_by_position ON agentq_groups (namespace, kind, position);
CREATE INDEX agentq_groups_by_tenant ON agentq_groups (namespace, kind, tenant, position);
CREATE INDEX agentq_model_calls_by_time ON agentq_model_calls (namespace, started_at);
CREATE INDEX agentq_runs_by_sequence ON agentq_runs (namespace, sequence);
CREATE INDEX agentq_runs_by_space ON agentq_runs (namespace, space);
CREATE INDEX agentq_runs_by_time ON agentq_runs (namespace, created_at, sequence);
COMMIT;
