"""Checks YAML files against a JSON Schema, as an editor would: json_schema.py SCHEMA FILE...

Prints a line for each file that the schema refuses.
"""

import json
import sys
from pathlib import Path

from jsonschema import Draft7Validator
from jsonschema.exceptions import best_match
from ruamel.yaml import YAML

schema = json.loads(Path(sys.argv[1]).read_text())
Draft7Validator.check_schema(schema)
for path in sys.argv[2:]:
    # JSON has neither dates, nor keys that are not strings.
    document = json.loads(json.dumps(YAML(typ="safe", pure=True).load(Path(path)), default=str))
    if error := best_match(Draft7Validator(schema).iter_errors(document)):
        print(f"{path}: {error.json_path}: {error.message}")
