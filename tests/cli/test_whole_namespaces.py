"""Backups, exports and drops from the command line."""


def test_a_backup_is_restored_but_not_over_data_by_a_slip(workerless, lone, example, tmp_path):
    path = tmp_path / "backup.gpucf"
    workerless("load", *example)
    assert "14 interactions by 3 users" in workerless("backup", path)
    workerless("rate", "Eve", "Batman", 1)
    assert "--replace" in workerless.error("restore", path)
    assert "replaced version 2" in workerless("restore", path, "--replace")
    assert len(lone.interactions()) == 14
    piped = workerless.run("backup", "-").stdout_bytes
    workerless("restore", "-", "--namespace", "copy", input=piped)
    assert sorted(lone.in_namespace("copy").interactions()) == sorted(lone.interactions())
    assert "not a whole" in workerless.error("restore", example[0], "--replace")


def test_a_namespace_is_dropped_only_by_name(workerless, lone):
    for name in ("default", "other"):
        lone.in_namespace(name).rate("a", "x", 1)
    assert "NAME" in workerless.error("drop-namespace")
    assert "no namespace 'othr'" in workerless.error("drop-namespace", "othr")
    assert workerless("namespaces") == "default\nother\n"
    assert "dropped the namespace 'other'" in workerless("drop-namespace", "other")
    assert workerless.json("namespaces") == ["default"]


def test_a_user_and_the_items_are_exported(gpucf, client, tmp_path):
    client.record_many([("ann", "tea", "view", 1, "2024-03-01"), ("bob", "pot", "view")])
    client.describe_items([("tea", "=Tea", ["hot", "dry"])])
    client.hide_item("pot").job.result()
    assert "data: 2 ratings by 2 users of 2 items" in gpucf("status")
    [_, line] = gpucf("export", "ratings", "--user", "ann").splitlines()
    assert line == "ann,tea,1,2024-03-01T00:00:00Z,view,implicit"
    assert "--user goes with" in gpucf.error("export", "items", "--user", "ann")
    assert "1 of 1 interactions" in gpucf("user-history", "ann")
    assert gpucf.json("user-history", "ann")["interactions"][0]["event"] == "view"
    assert "2024-03-01T00:00:00Z,view,'=Tea" in gpucf("user-history", "ann", "--format", "csv")
    assert gpucf.json("all-items", "-n", 1)[0]["hidden"]

    gpucf("export", "items", tmp_path / "items.csv")
    other = client.in_namespace(f"{client.namespace}-copy")
    gpucf("load", "--items", tmp_path / "items.csv", "--namespace", other.namespace)
    assert (other.items(["tea"]), other.hidden_items()) == (client.items(["tea"]), ["pot"])
