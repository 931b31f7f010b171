BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0003');
CREATE TABLE studies (
	position INTEGER NOT NULL, 
	id VARCHAR NOT NULL, 
	name VARCHAR NOT NULL, 
	spec JSON NOT NULL, 
	state VARCHAR NOT NULL, 
	status VARCHAR, 
	error VARCHAR, 
	summary JSON NOT NULL, 
	owner VARCHAR NOT NULL, 
	attempt INTEGER NOT NULL, 
	job VARCHAR, 
	slots INTEGER NOT NULL, 
	created_at DOUBLE NOT NULL, 
	finished_at DOUBLE, 
	wall_seconds DOUBLE NOT NULL, 
	clocked_at DOUBLE NOT NULL, gpus DOUBLE, crashes INTEGER DEFAULT '0' NOT NULL, unmet_since DOUBLE, extensions JSON DEFAULT '[]' NOT NULL, request_key VARCHAR, request_digest VARCHAR, 
	PRIMARY KEY (position), 
	UNIQUE (id)
);
INSERT INTO "studies" VALUES(3,'0980b86ef77b','cancelled','{"name": "cancelled", "seed": 0, "data": {"source": "FOLDER/table.csv", "root": null, "label": null, "task": "classification", "validation": null, "test": null, "categorical": [], "ignore": [], "version": null, "resize": null, "normalise": "train", "augment": []}, "model": "mlp", "code": null, "packages": [], "last_layer": null, "hooks": {"optimizer": null, "schedule": null, "loss": null}, "objective": "accuracy", "direction": null, "search": {"algorithm": "bohb", "trials": 3, "max_epochs": 3, "min_epochs": 1, "eta": 3, "population": null, "space": {"lr": {"when": {}, "type": "float", "log": false, "low": 0.01, "high": 0.1}, "hidden": {"when": {}, "value": 4}, "layers": {"when": {}, "value": 1}, "optimizer": {"when": {}, "value": "sgd"}, "momentum": {"when": {}, "value": 0.9}, "nesterov": {"when": {}, "value": false}, "weight_decay": {"when": {}, "value": 0.0}, "batch_size": {"when": {}, "value": 64}, "schedule": {"when": {}, "value": "cosine"}, "clip_norm": {"when": {}, "value": 0.0}, "cutout": {"when": {}, "value": 0.0}, "dropout": {"when": {}, "value": 0.1}}, "start": []}, "subset": {"selector": "glister", "fraction": 0.5, "refresh": 1, "pool": 2.0, "warm_start": 0.0, "guide_rows": 1000, "greedy": "tournament", "rounds": "auto", "gradient": "last-layer", "per_class": false, "step": "auto", "check": true}, "final": {"top": "auto", "epochs": 3, "race": false, "pretrain": null, "config": {}}, "resources": {"cpus": 1, "gpus": "auto", "parallel": "auto", "precision": "auto"}, "limits": {"time": null, "trial_time": null, "wait": 900.0}}','cancelled',NULL,NULL,'{"best": {"config": {"lr": 0.09079160639338901, "hidden": 4, "layers": 1, "optimizer": "sgd", "momentum": 0.9, "nesterov": false, "weight_decay": 0.0, "batch_size": 64, "schedule": "cosine", "clip_norm": 0.0, "cutout": 0.0, "dropout": 0.1}, "validation_score": 0.5555555555555556, "validation_accuracy": 0.5555555555555556, "validation_loss": 0.6318634748458862, "architecture": null, "trial": 1, "phase": "search", "epochs": 1, "parameters": 62, "q": 4.548387096774194, "pretraining": null}, "final": null, "starts": [], "data": {"rows": {"train": 141, "guide": 17, "validation": 18, "test": 44}, "classes": ["1", "2"], "class_rows": [66, 75], "fingerprint": "d9982be844157c0f"}, "cost": {"wall_seconds": 0.0, "search_seconds": 0.028831958770751953, "final_seconds": 0.0, "final_worker_seconds": 0.0, "worker_seconds": 0.021763346000170714, "selection_seconds": 0.0005795869997200498}, "progress": {"phase": "search", "trials_done": 2, "trials_failed": 0, "trials_planned": 5, "configurations": 2, "expected_end": "2027-01-02T00:05:47.581802Z"}}','test',1,'job',1,1.79884834747571444512e+09,1.79884834753384113313e+09,4.4843196868896484375e-02,1.7988483475338432789e+09,NULL,0,NULL,'[]',NULL,'');
CREATE TABLE trials (
	study_id VARCHAR NOT NULL, 
	number INTEGER NOT NULL, 
	asked INTEGER NOT NULL, 
	told INTEGER, 
	record JSON NOT NULL, 
	PRIMARY KEY (study_id, number), 
	FOREIGN KEY(study_id) REFERENCES studies (id) ON DELETE CASCADE
);
INSERT INTO "trials" VALUES('0980b86ef77b',0,0,1,'{"number": 0, "phase": "search", "state": "succeeded", "config_id": 0, "config": {"lr": 0.066001806830611, "hidden": 4, "layers": 1, "optimizer": "sgd", "momentum": 0.9, "nesterov": false, "weight_decay": 0.0, "batch_size": 64, "schedule": "cosine", "clip_norm": 0.0, "cutout": 0.0, "dropout": 0.1}, "origin": "random", "bracket": 0, "start_epoch": 0, "epochs": 1, "attempt": 1, "retries": 0, "architecture": null, "decisions": [], "alpha": [], "validation_score": 0.5555555555555556, "validation_accuracy": 0.5555555555555556, "validation_loss": 0.6726939082145691, "parameters": 62, "q": 4.548387096774194, "pretraining": null, "useful_threads": null, "subset_classes": [0, 0], "started_at": "2027-01-02T00:05:47.500639Z", "seconds": 0.011040456000046106, "training_seconds": 0.0030987310001364676, "selection_seconds": 0.0002889719999075169, "validation_seconds": 0.0017279300000154763, "selections": 0, "selection_actor": null, "worker": {"node": "node", "pid": 23082, "device": "cpu", "precision": "float32", "peak_memory_bytes": 587591680}, "error": null}');
INSERT INTO "trials" VALUES('0980b86ef77b',1,2,3,'{"number": 1, "phase": "search", "state": "succeeded", "config_id": 1, "config": {"lr": 0.09079160639338901, "hidden": 4, "layers": 1, "optimizer": "sgd", "momentum": 0.9, "nesterov": false, "weight_decay": 0.0, "batch_size": 64, "schedule": "cosine", "clip_norm": 0.0, "cutout": 0.0, "dropout": 0.1}, "origin": "random", "bracket": 0, "start_epoch": 0, "epochs": 1, "attempt": 1, "retries": 0, "architecture": null, "decisions": [], "alpha": [], "validation_score": 0.5555555555555556, "validation_accuracy": 0.5555555555555556, "validation_loss": 0.6318634748458862, "parameters": 62, "q": 4.548387096774194, "pretraining": null, "useful_threads": null, "subset_classes": [0, 0], "started_at": "2027-01-02T00:05:47.518748Z", "seconds": 0.010722890000124607, "training_seconds": 0.003080807000060304, "selection_seconds": 0.0002906149998125329, "validation_seconds": 0.001749791000293044, "selections": 0, "selection_actor": null, "worker": {"node": "node", "pid": 23082, "device": "cpu", "precision": "float32", "peak_memory_bytes": 587591680}, "error": null}');
CREATE INDEX ix_studies_job ON studies (job);
CREATE INDEX ix_studies_state ON studies (state);
CREATE UNIQUE INDEX ix_studies_request_key ON studies (request_key);
COMMIT;
