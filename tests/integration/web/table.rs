//! `scrape` with `table`.

use serde_json::json;

use super::*;

fn records(markup: &'static str, options: &str) -> Json {
    output(&Site::answering(move |_| html(markup)), &format!("scrape: {{ url: 'SITE', {options} }}"))
}

#[test]
fn spans_are_filled_in_and_headings_of_several_rows_are_joined() {
    let table = "<div id=fares><table><tfoot><tr><td colspan=1000>No dogs</tfoot>
        <thead><tr><th colspan=4>Fares<tr><th rowspan=2>Port<th colspan=2>Price<th rowspan=2>
        <tr><th>Adult<th>Child</thead>
        <tr><th rowspan=0>Kiel<td>9<td>4<td><a href='https://a.test/1'>Book</a>
        <tr><td colspan=2>free<tr><td><td></table></div>";
    let expected = json!([
        { "Port": "Kiel", "Price Adult": "9", "Price Child": "4", "column4": "Book", "url": "https://a.test/1" },
        { "Port": "Kiel", "Price Adult": "free", "Price Child": "free", "column4": "", "url": null },
        { "Port": "No dogs", "Price Adult": "No dogs", "Price Child": "No dogs", "column4": "No dogs", "url": null },
    ]);
    assert_eq!(records(table, "table: '#fares', fields: { url: a@href }"), expected);
}

#[test]
fn headings_may_be_unmarked_repeated_or_missing() {
    let plain = "<table><tr><td>A<td>A<td><tr><td>1<td><table><tr><td>2</table><td><tr><td>A<td>A<td></table>
        <table><tr><th>A<th>A<tr><td>3<td>4</table>";
    assert_eq!(records(plain, "table: table"), json!([{ "A": "1", "A 2": "2" }, { "A": "3", "A 2": "4" }]));
    let labelled = "<table><tr><th>Length<td>9 m</table>";
    assert_eq!(records(labelled, "table: table"), json!([{ "column1": "Length", "column2": "9 m" }]));
    let bare = "<table><tr><td>1<td>2</table>";
    assert_eq!(records(bare, "table: table, columns: [a, b]"), json!([{ "a": "1", "b": "2" }]));
}

#[test]
fn a_table_goes_on_over_pages_and_a_missing_one_fails() {
    let site = Site::answering(|request| {
        html(format!("<table><tr><th>At<tr><td>{}</table><a href=/2>Next</a>", request.path))
    });
    assert_eq!(
        output(&site, "scrape: { url: 'SITE/1', table: table, next: a }"),
        json!([{ "At": "/1" }, { "At": "/2" }])
    );
    failure(&site, "scrape: { url: 'SITE', table: a }").says("`a`, as a table with rows, matches nothing");
    assert_eq!(output(&site, "scrape: { url: 'SITE', table: a, optional: true }"), json!([]));
    project(&site, "scrape: { url: 'SITE', table: a, each: b }").run().exits(2).says("takes no `each`");
}

#[test]
fn spans_that_stand_for_too_much_are_refused() {
    let site = Site::answering(|_| {
        html(format!("<table><tr><td rowspan=0 colspan=1000>{}{}", "x".repeat(200_000), "<tr><td>a".repeat(1_000)))
    });
    failure(&site, "scrape: { url: 'SITE', table: table }").says("limit of 128 MiB");
}

#[test]
fn titles_hidden_text_and_rows_without_values_put_no_cell_in_a_wrong_place() {
    let table = "<table><tr><td colspan=2>Fares<tr><th>Port<th>Price<tr><th>Kiel<td>
        <tr><th rowspan=2>Oslo<td><span style='display: none'>0009</span>9<tr><th hidden>Oslo<td>4</table>";
    let expected = [("Kiel", ""), ("Oslo", "9"), ("Oslo", "4")].map(|it| json!({ "Port": it.0, "Price": it.1 }));
    assert_eq!(records(table, "table: table"), json!(expected));
}
