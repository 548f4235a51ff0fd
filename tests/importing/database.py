"""Prints SQL that makes an empty database like Determined 0.38's.

With DETERMINED_MIGRATIONS set to the folder master/static/migrations of its source, that runs its
own migrations. Otherwise it makes the tables of tables.sql.
"""

import os
from pathlib import Path

print("SET client_min_messages = error;")
# Its migration tool makes this table, and adds a row for each file.
print("CREATE TABLE gopg_migrations (id serial, version bigint, created_at timestamptz);")
if folder := os.environ.get("DETERMINED_MIGRATIONS"):
    for file in sorted(Path(folder).glob("*.up.sql")):
        text = file.read_text()
        print(f"BEGIN;\n{text}\n;COMMIT;" if ".tx." in file.name else f"{text}\n;")
        print(f"INSERT INTO public.gopg_migrations (version) VALUES ({file.name.split('_')[0]});")
    for file in sorted(Path(folder).parent.glob("views_and_triggers/up/*.sql")):
        print(file.read_text(), "\n;")
else:
    print(Path(__file__).with_name("tables.sql").read_text())
    print("INSERT INTO gopg_migrations (version) VALUES (20241024164947);")
print("INSERT INTO public.cluster_id (cluster_id) VALUES ('old-cluster');")
