//! Files in other encodings, files that `write` cannot make, and SQLite columns that start empty.

use serde_json::json;

use crate::support::Project;

/// As Excel saves plain CSV in western Europe.
const PRICES: &[u8] = b"name;price\r\nCaf\xe9;3 \x80\r\n";

fn reading(options: &str) -> Project {
    Project::with_flow(&format!("steps: [{{id: it, read: {{{options}}}}}]\noutputs: {{it: '{{{{ steps.it }}}}'}}"))
}

fn writing(options: &str) -> Project {
    Project::with_flow(&format!("steps: [{{id: name, set: p.xlsm}}, {{write: {{{options}}}}}]"))
}

#[test]
fn a_file_is_read_in_the_encoding_that_the_refusal_names() {
    let project = reading("path: p.csv");
    project.write("p.csv", PRICES);
    project.run().exits(1).says("line 2 is not valid UTF-8").says("encoding: windows-1252");
    let utf16: Vec<u8> = "name\r\nTea\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    project.write("p.csv", &utf16);
    project.run().exits(1).says("encoding: utf-16");
    for (encoding, bytes, name) in [
        ("windows-1252", PRICES, "Café"),
        ("cp1251", b"name\n\xd7\xe0\xe9\n", "Чай"),
        ("Shift_JIS", b"name\n\x92\x83\n", "茶"),
        ("utf-16", &utf16, "Tea"),
        ("latin1", "\u{feff}name\nCafé\n".as_bytes(), "Café"),
    ] {
        let project = reading(&format!("path: p.csv, encoding: {encoding}"));
        project.write("p.csv", bytes);
        assert_eq!(project.outputs()["it"][0]["name"], name, "{encoding}");
    }
    assert_ne!(reading("path: p.csv, encoding: ansi").run().says("unknown encoding `ansi`").code, Some(0));
}

#[test]
fn a_file_grows_in_its_encoding_or_not_at_all() {
    let grown = |options: &str| {
        let project = writing(&format!("path: p.csv, {options}"));
        project.write("p.csv", PRICES);
        (project.run(), std::fs::read(project.path("p.csv")).unwrap())
    };
    let with_tea = [PRICES, b"Th\xe9;2\r\n"].concat();
    assert_eq!(grown("encoding: windows-1252, key: name, data: {name: Thé, price: 2}").1, with_tea);
    assert_eq!(grown("encoding: windows-1252, append: true, content: \"Thé;2\\r\\n\"").1, with_tea);
    assert_eq!(grown("encoding: windows-1252, data: {name: Thé}").1, b"name\nTh\xe9\n");
    for (options, cause) in [
        ("key: name, data: {name: Thé}", "encoding: windows-1252"),
        ("encoding: windows-1252, key: name, data: {name: 茶}", "windows-1252 has no character `茶`"),
    ] {
        let (run, bytes) = grown(options);
        run.exits(1).says(cause);
        assert_eq!(bytes, PRICES);
    }
}

#[test]
fn a_file_is_not_written_under_the_name_of_another_format() {
    for (options, cause) in [
        ("path: p.xlsx, content: a", "a workbook takes rows"),
        ("path: '{{ steps.name }}', data: [{a: 1}]", "cannot make a .xlsm file"),
        ("path: P.XLS, data: [{a: 1}], key: a", "cannot make a .xls file"),
        ("path: p.ods, content: a", "cannot make a .ods file"),
        ("path: p.pdf, content: a", "cannot make a .pdf file"),
        ("path: p.xml, data: [{a: 1}]", "cannot lay out `data` as a .xml file"),
        ("path: p.toml, data: {a: 1}", "cannot lay out `data` as a .toml file"),
    ] {
        let project = writing(options);
        assert_ne!(project.run().says(cause).code, Some(0));
        let names = std::fs::read_dir(project.dir()).unwrap().map(|entry| entry.unwrap().file_name());
        assert_eq!(names.filter(|name| name != "flow.yaml" && name != "state").count(), 0);
    }
    writing("path: p.ods, data: []").openclaw(&["flow", "validate", "flow.yaml"]).exits(2).says("flow.yaml:1");
    let project = writing("path: p.xls, format: csv, data: [{a: 1}]");
    project.run().exits(0);
    assert_eq!(project.read("p.xls"), "a\n1\n");
}

#[test]
fn a_workbook_is_not_read_as_text_in_any_encoding() {
    for options in ["path: p.ods", "path: p.ods, encoding: windows-1252"] {
        let project = reading(options);
        project.write("p.ods", b"PK\x03\x04\x14\x00\xe9");
        project.run().exits(1).says("workbook");
    }
}

#[test]
fn a_column_that_began_with_nulls_gives_back_what_went_in() {
    let project = reading("path: p.db");
    let read = project.read("flow.yaml");
    let rows = [
        json!({ "id": 1, "sold": null, "tags": null }),
        json!({ "id": 2, "sold": true, "tags": ["a"] }),
        json!({ "id": 3, "sold": false, "tags": "[1]" }),
    ];
    for row in &rows {
        project.write("flow.yaml", format!("steps: [{{write: {{path: p.db, key: id, data: {row}}}}}]"));
        project.run().exits(0);
    }
    project.write("flow.yaml", read);
    assert_eq!(project.outputs()["it"], json!(rows));
}
