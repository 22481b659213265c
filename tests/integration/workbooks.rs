//! Excel workbooks, and CSV for Excel.

use std::io::{Cursor, Write};

use calamine::{Data, Reader, Xlsx};
use rust_xlsxwriter::{Format, Formula, Workbook, Worksheet};
use serde_json::{Value as Json, json};

use crate::support::{Output, Project};

fn run(project: &Project, step: Json) -> Output {
    let flow = json!({ "steps": [{ "id": "it", "steps": [step] }] });
    project.write("flow.yaml", flow.to_string());
    project.run()
}

/// Writes to `b.xlsx`, unless the options name another file.
fn write(project: &Project, mut options: Json) -> Output {
    options.as_object_mut().unwrap().entry("path").or_insert("b.xlsx".into());
    run(project, json!({ "write": options }))
}

fn reading(project: &Project, options: &str) -> Output {
    let flow =
        format!("steps: [{{id: rows, read: {{path: b.xlsx, {options}}}}}]\noutputs: {{it: '{{{{ steps.rows }}}}'}}");
    project.write("flow.yaml", flow);
    project.run()
}

#[track_caller]
fn rows(project: &Project, options: &str) -> Json {
    reading(project, options).exits(0).json()["outputs"]["it"].take()
}

fn bytes(project: &Project) -> Vec<u8> {
    std::fs::read(project.path("b.xlsx")).unwrap()
}

/// A project with a workbook that another program has made.
fn with_sheet(draw: impl FnOnce(&mut Worksheet) -> Result<(), rust_xlsxwriter::XlsxError>) -> Project {
    let (project, mut book) = (Project::new(), Workbook::new());
    draw(book.add_worksheet()).unwrap();
    book.add_worksheet().set_hidden(true).write_row(0, 0, ["lists", "for menus"]).unwrap();
    project.write("b.xlsx", book.save_to_buffer().unwrap());
    project
}

#[test]
fn values_become_cells_of_their_kind_and_come_back() {
    let project = Project::new();
    let row = json!({ "price": -1.5, "day": "2027-01-04", "at": "2027-01-04T08:30:00Z", "local": "2027-01-04T00:00:00",
        "ok": true, "sum": "=1+1", "zip": "00420", "ean": 4_006_381_333_931_u64, "odd": " a\r\n_x0041_\u{1}", "none": null,
        "old": "1850-01-01", "hours": "2027-01-04 10:00-12:00" });
    let more = json!({ "ean": 1_234_567_890_123_456_789_u64, "odd": ["a"], "at": "2027-01-04T09:30:00.25+01:00" });
    write(&project, json!({ "data": [row, more] })).exits(0);
    let read = rows(&project, "");
    assert_eq!(read[0], row);
    let changed = json!([read[1]["ean"], read[1]["odd"], read[1]["at"]]);
    assert_eq!(changed, json!(["1234567890123456789", "[\"a\"]", "2027-01-04T08:30:00.25Z"]));

    let mut book = Xlsx::new(Cursor::new(bytes(&project))).unwrap();
    let cells = book.worksheet_range("Sheet1").unwrap();
    assert_eq!((&cells[(1, 0)], &cells[(1, 5)]), (&Data::Float(-1.5), &Data::String("=1+1".into())));
    assert!(matches!(&cells[(1, 1)], Data::DateTime(day) if day.as_f64() == 46_391.0));
    assert!(book.worksheet_formula("Sheet1").unwrap().is_empty());
}

#[test]
fn a_sheet_grows_by_key_or_at_its_end_and_the_others_stay() {
    let project = Project::new();
    write(
        &project,
        json!({ "sheet": "Stock", "key": "sku", "data": [{ "sku": 7, "n": 1 }, { "sku": "007", "n": 2 }] }),
    )
    .exits(0);
    write(&project, json!({ "sheet": "Log", "data": [["what"], ["old"]] })).exits(0);
    write(&project, json!({ "sheet": "Log", "columns": ["what"], "data": ["a"] })).exits(0);
    write(&project, json!({ "sheet": "log", "append": true, "data": { "what": "a" } })).exits(0);
    write(&project, json!({ "sheet": "Stock", "key": "sku", "data": { "SKU": "7", "note": "new" } })).exits(0);
    let stock = json!([{ "sku": "7", "n": 1, "note": "new" }, { "sku": "007", "n": 2, "note": null }]);
    assert_eq!(rows(&project, "sheet: Stock"), stock);
    assert_eq!(rows(&project, "sheet: Log"), json!([{ "what": "a" }, { "what": "a" }]));
    assert_eq!(rows(&project, "sheet: Later, default: []"), json!([]));
    reading(&project, "").exits(1).says("several sheets: Stock, Log");
    reading(&project, "sheet: Stok").exits(1).says("did you mean `Stock`?");
    write(&project, json!({ "data": [] })).exits(1).says("several sheets");
    write(&project, json!({ "sheet": "a/b", "data": [] })).exits(2).says("flow.yaml:1");
    write(&project, json!({ "sheet": "Log", "data": { "what": "x".repeat(40_000) } }))
        .exits(1)
        .says("sheet `Log`: cell A2");
}

#[test]
fn any_key_finds_its_row_again_and_parallel_items_lose_none() {
    let mut random = fastrand::Rng::with_seed(11);
    let keys: Vec<Json> = (0..200)
        .map(|at: i64| {
            let time = jiff::Timestamp::from_millisecond(random.i64(-2_000_000_000_000..4_000_000_000_000)).unwrap();
            let forms = [
                json!(time),
                json!(time.to_string()[..10]),
                json!(random.i64(..)),
                json!(random.f64()),
                json!(at as f64),
            ];
            json!({ "k": forms[at as usize % forms.len()] })
        })
        .collect();
    let project = Project::new();
    write(&project, json!({ "key": "k", "data": keys })).exits(0);
    let first = rows(&project, "");
    let each = json!({ "for_each": "range(8) | list", "concurrency": 8,
        "write": { "path": "b.xlsx", "key": "k", "data": { "k": "new {{ item }}" } } });
    run(&project, each).exits(0);
    write(&project, json!({ "key": "k", "data": keys })).exits(0);
    assert_eq!(rows(&project, "").as_array().unwrap().len(), first.as_array().unwrap().len() + 8);
}

#[test]
fn titles_merged_cells_and_formats_are_understood() {
    let project = with_sheet(|sheet| {
        let (plain, shown_as) = (Format::new(), |format: &str| Format::new().set_num_format(format));
        sheet.merge_range(0, 1, 0, 4, "Fares 2027", &plain)?.merge_range(2, 1, 3, 1, "Port", &plain)?;
        sheet.merge_range(2, 2, 2, 3, "Price", &plain)?.write_row(3, 2, ["Adult", "Child"])?.write(
            2,
            4,
            " Zip\ncode",
        )?;
        sheet.merge_range(4, 1, 5, 1, "Kiel", &plain)?.write(4, 2, 9)?.write_with_format(
            4,
            4,
            420,
            &shown_as("00000"),
        )?;
        sheet.write(4, 3, Formula::new("C5/2").set_result("4.5"))?.write_with_format(5, 2, 0.75, &shown_as("h:mm"))?;
        Ok(())
    });
    let expected = json!([{ "Port": "Kiel", "Price Adult": 9, "Price Child": 4.5, "Zip code": "00420" },
        { "Port": "Kiel", "Price Adult": "18:00:00", "Price Child": null, "Zip code": null }]);
    assert_eq!(rows(&project, ""), expected);
    assert_eq!(
        rows(&project, "skip: 4, columns: [a, b]")[0],
        json!({ "a": "Kiel", "b": 9, "column3": 4.5, "column4": "00420" })
    );
}

#[test]
fn notes_are_no_table_and_a_record_is_no_header() {
    let (project, mut book) = (Project::new(), Workbook::new());
    book.add_worksheet().write_column(0, 0, ["About", "Ask Kim"]).unwrap();
    let people = book.add_worksheet().merge_range(0, 0, 0, 1, "Name", &Format::new()).unwrap();
    people.write(0, 2, "Town").unwrap().write_row(1, 0, ["Kim", "Berg", "Kiel"]).unwrap();
    project.write("b.xlsx", book.save_to_buffer().unwrap());
    assert_eq!(rows(&project, ""), json!([{ "Name": "Kim", "column2": "Berg", "Town": "Kiel" }]));
}

#[test]
fn a_workbook_that_another_program_has_saved_is_left_alone() {
    let theirs = with_sheet(|sheet| sheet.write_column(0, 0, ["sku", "a"]).map(drop));
    let edited = Project::new();
    write(&edited, json!({ "data": { "sku": "a" } })).exits(0);
    // This keeps all that we wrote, with the archive's comment.
    let mut archive = zip::ZipWriter::new_append(Cursor::new(bytes(&edited))).unwrap();
    archive.start_file("xl/comments1.xml", zip::write::SimpleFileOptions::default()).unwrap();
    edited.write("b.xlsx", archive.finish().unwrap().into_inner());
    for project in [theirs, edited] {
        let before = bytes(&project);
        for mut options in [json!({}), json!({ "key": "sku" }), json!({ "append": true }), json!({ "sheet": "New" })] {
            options["data"] = json!({ "sku": "b" });
            write(&project, options).exits(1).says("another program has saved this workbook");
        }
        assert_eq!((bytes(&project), rows(&project, "")), (before, json!([{ "sku": "a" }])));
    }
}

#[test]
fn a_bad_workbook_is_refused_with_its_place() {
    let twice = with_sheet(|sheet| sheet.write_row(1, 0, ["a", "b", "a"]).map(drop));
    reading(&twice, "")
        .exits(1)
        .says("sheet `Sheet1`: cell C2: the header has two columns called `a`")
        .says("flow.yaml:1");
    let sparse = with_sheet(|sheet| (0..3_000).try_for_each(|at| sheet.write(at * 300, at as u16 * 5, 1).map(drop)));
    reading(&sparse, "").exits(1).says("limit of 5 million cells");

    let project = Project::new();
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    archive.start_file("xl/sharedStrings.xml", zip::write::SimpleFileOptions::default()).unwrap();
    archive.write_all(b"<sst/>").unwrap();
    let mut swollen = archive.finish().unwrap().into_inner();
    let size = memchr::memmem::find(&swollen, b"PK\x01\x02").unwrap() + 24;
    swollen[size..size + 4].copy_from_slice(&(1_u32 << 30).to_le_bytes());
    for (content, cause) in [
        (&swollen[..], "limit of 512 MiB"),
        (&bytes(&twice)[..900], "it is damaged"),
        (&b"a,b\n"[..], "format: csv"),
        (&b"\xd0\xcf\x11\xe0"[..], "password"),
    ] {
        project.write("b.xlsx", content);
        reading(&project, "").exits(1).says(cause);
    }
}

#[test]
fn csv_is_written_as_excel_expects_it_in_a_locale() {
    let row = json!({ "name": "Tür", "price": -1.5, "at": "2027-01-04T09:30:00+01:00", "sum": "=1+1" });
    for (locale, expected) in [
        ("de-DE", "\u{feff}name;price;at;sum\r\nTür;\"-1,5\";2027-01-04 08:30:00;'=1+1\r\n"),
        ("de_CH", "\u{feff}name;price;at;sum\r\nTür;-1.5;2027-01-04 08:30:00;'=1+1\r\n"),
        ("en", "\u{feff}name,price,at,sum\r\nTür,-1.5,2027-01-04 08:30:00,'=1+1\r\n"),
    ] {
        let project = Project::new();
        for key in [json!("price"), json!(["price", "at"]), Json::Null] {
            write(&project, json!({ "path": "p.csv", "locale": locale, "key": key, "data": row })).exits(0);
            assert_eq!(project.read("p.csv"), expected);
        }
    }
    write(&Project::new(), json!({ "path": "p.csv", "locale": "german", "data": row })).exits(2).says("unknown locale");
}

#[test]
fn a_title_or_a_note_right_above_a_wider_table_is_not_taken_for_its_header() {
    let years = with_sheet(|sheet| {
        sheet
            .write(0, 0, "Sales")?
            .write_row(1, 1, [2024, 2025])?
            .write(2, 0, "North")?
            .write_row(2, 1, [1, 2])
            .map(drop)
    });
    reading(&years, "").exits(1).says("the header could be row 1 or row 2");
    let notes = with_sheet(|sheet| {
        sheet.write_row(0, 0, ["Customer", "ACME"])?.write_row(1, 0, ["Period", "May"])?;
        sheet.write_row(2, 0, ["sku", "day", "count"])?.write(3, 0, "a")?.write(3, 2, 1)?;
        sheet.write_with_format(3, 1, 46_391, &Format::new().set_num_format("[$-de-CH]dd.mm.yyyy")).map(drop)
    });
    reading(&notes, "").exits(1).says("the header could be row 1 or row 3");
    assert_eq!(rows(&notes, "skip: 2"), json!([{ "sku": "a", "day": "2027-01-04", "count": 1 }]));
}
