//! Real editors, list pickers and date pickers from npm. Each test looks at what the form sent.

use std::path::Path;

use axum::response::IntoResponse;
use serde_json::{Value as Json, json};

use super::{page, project};
use crate::support::Site;

/// A form with these fields, whose `script` runs once the `files` from `node_modules` are loaded.
pub(super) fn form(files: &str, fields: &str, script: &str) -> Site {
    let modules = Path::new(env!("CARGO_MANIFEST_DIR")).join("node_modules");
    let tag = |file: &str| {
        assert!(modules.join(file).exists(), "{file} is missing: run `npm ci`, as scripts/test does");
        match file.ends_with(".css") {
            true => format!("<link rel=stylesheet href=/{file}>"),
            false => format!("<script src=/{file}></script>"),
        }
    };
    let head: String = files.split_whitespace().map(tag).collect();
    let html =
        format!("{head}<form method=post>{fields}<button>Send it</button></form><script type=module>{script}</script>");
    Site::answering(move |request| match (request.method.as_str(), request.path.as_str()) {
        ("POST", _) => page("Received"),
        (_, "/") => page(&html),
        (_, path) => {
            let kind = if path.ends_with(".css") { "text/css" } else { "text/javascript; charset=utf-8" };
            ([("content-type", kind)], std::fs::read(modules.join(&path[1..])).unwrap_or_default()).into_response()
        }
    })
}

/// What the form sends after each of `rounds`, which all start from a fresh page. A repeated name is joined by `|`.
pub(super) fn sent(site: &Site, rounds: &[&str]) -> Vec<Json> {
    let round = |steps: &&str| format!("{{ open: SITE }}, {steps}, {{ click: Send it }}, {{ wait: Received }}");
    let steps = rounds.iter().map(round).collect::<Vec<_>>().join(", ");
    project(site, &format!("steps:\n  - browser: [{steps}]\n")).run().exits(0);
    let fields = |body: &String| {
        let mut fields = json!({});
        for (name, value) in url::form_urlencoded::parse(body.as_bytes()) {
            let earlier = fields[&*name].as_str().map_or(String::new(), |earlier| format!("{earlier}|"));
            fields[&*name] = (earlier + &value.replace("\r\n", "\n")).into();
        }
        fields
    };
    site.posts().iter().map(fields).collect()
}

pub(super) fn fails(site: &Site, step: &str, cause: &str) {
    let flow = format!("steps:\n  - browser: [{{ open: SITE }}, {{ {step}, timeout: 6s }}, {{ click: Send it }}]\n");
    project(site, &flow).run().exits(1).says(cause);
}

/// Longer than what a code editor draws at once.
fn body_with_long_draft() -> String {
    format!("<label for=body>Body</label><textarea id=body name=body>{}</textarea>", "An old draft.\n".repeat(300))
}

const MARKDOWN: &str = "# Tides\n\n- low (at 6)\n    - \"high\" 雨\n\nEnd";

/// Fills the editor by its label and by `css`, retypes it, adds to it, and empties it.
fn check_code_editor(site: &Site, css: &str) {
    let long = "A new line.\n".repeat(200) + "End";
    let rounds: [&str; 5] = [
        &format!("{{ fill: {{ Body: {} }} }}", json!(MARKDOWN)),
        &format!("{{ fill: {{ css: '{css}', value: {} }} }}", json!(long)),
        "{ type: { target: Body, text: Typed, clear: true } }",
        "{ fill: { css: '#body', value: One } }, { type: { target: Body, text: ' more' } }",
        "{ fill: { Body: null } }",
    ];
    assert_eq!(sent(site, &rounds), [MARKDOWN, &long, "Typed", "One more", ""].map(|body| json!({ "body": body })));
}

#[test]
fn easymde_sends_only_the_new_text() {
    let script =
        "new EasyMDE({ element: body, autoDownloadFontAwesome: false, spellChecker: false, maxHeight: '200px' })";
    let site = form("easymde/dist/easymde.min.js easymde/dist/easymde.min.css", &body_with_long_draft(), script);
    check_code_editor(&site, ".EasyMDEContainer");
}

#[test]
fn codemirror_5_sends_only_the_new_text() {
    let files = "codemirror/lib/codemirror.js codemirror/lib/codemirror.css";
    let site = form(files, &body_with_long_draft(), "CodeMirror.fromTextArea(body, { lineNumbers: true })");
    check_code_editor(&site, ".CodeMirror textarea");
}

#[test]
fn codemirror_5_as_on_a_phone_sends_only_the_new_text() {
    let files = "codemirror/lib/codemirror.js codemirror/lib/codemirror.css";
    let site = form(files, &body_with_long_draft(), "CodeMirror.fromTextArea(body, { inputStyle: 'contenteditable' })");
    check_code_editor(&site, ".CodeMirror");
}

#[test]
fn codemirror_6_sends_only_the_new_text() {
    let imports = json!({ "imports": {
        "@codemirror/view": "/@codemirror/view/dist/index.js",
        "@codemirror/state": "/@codemirror/state/dist/index.js",
        "@marijn/find-cluster-break": "/@marijn/find-cluster-break/src/index.js",
        "style-mod": "/style-mod/src/style-mod.js",
        "w3c-keyname": "/w3c-keyname/index.js",
        "crelt": "/crelt/index.js",
    }});
    let fields = format!("<script type=importmap>{imports}</script>{}", body_with_long_draft());
    let script = "import { EditorView, keymap } from '@codemirror/view';
        const run = (view) => (view.dispatch({ selection: { anchor: 0, head: view.state.doc.length } }), true);
        const extensions = [keymap.of([{ key: 'Mod-a', run }]), EditorView.theme({ '&': { height: '200px' } })];
        const view = new EditorView({ doc: body.value, extensions });
        body.before(view.dom);
        body.hidden = true;
        body.form.onsubmit = () => { body.value = view.state.doc.toString() };";
    check_code_editor(&form("", &fields, script), ".cm-editor");
}

#[test]
fn ace_sends_only_the_new_text() {
    let fields = body_with_long_draft() + "<div id=code style='height:200px'></div>";
    let script = "const editor = ace.edit('code', { value: body.value });
        body.hidden = true;
        editor.on('change', () => body.value = editor.getValue());";
    check_code_editor(&form("ace-builds/src-min-noconflict/ace.js", &fields, script), "#code");
}

const RICH_DRAFT: &str = "<h1>Old</h1><ul><li>draft</li></ul><p>to <b>drop</b></p>";

fn check_rich_editor(site: &Site, css: &str) {
    let rounds: [&str; 3] = [
        r#"{ fill: { Body: "Salt & vinegar\nSecond line" } }"#,
        &format!("{{ fill: {{ css: '{css}', value: One }} }}, {{ type: {{ target: Body, text: ' more' }} }}"),
        "{ type: { target: Body, text: Typed, clear: true } }",
    ];
    let tags = regex::Regex::new("(<[^>]*>)+").unwrap();
    let lines = |fields: &Json| {
        tags.replace_all(fields["body"].as_str().unwrap(), "\n")
            .replace("&nbsp;", " ")
            .replace("\n\n\n", "\n")
            .trim()
            .to_owned()
    };
    let bodies: Vec<_> = sent(site, &rounds).iter().map(lines).collect();
    assert_eq!(bodies, ["Salt &amp; vinegar\nSecond line", "One more", "Typed"]);
}

#[test]
fn quill_sends_only_the_new_text() {
    let fields = format!(
        "<label for=body>Body</label><textarea id=body name=body hidden></textarea><div id=rich>{RICH_DRAFT}</div>"
    );
    let script = "const quill = new Quill('#rich', { theme: 'snow' });
        body.form.onsubmit = () => { body.value = quill.getSemanticHTML() };";
    check_rich_editor(&form("quill/dist/quill.js quill/dist/quill.snow.css", &fields, script), "#rich");
}

#[test]
fn trix_sends_only_the_new_text() {
    let fields = format!(
        "<label for=rich>Body</label><input id=body name=body type=hidden value='{RICH_DRAFT}'><trix-editor id=rich input=body></trix-editor>"
    );
    check_rich_editor(&form("trix/dist/trix.umd.min.js trix/dist/trix.css", &fields, ""), "trix-editor");
}

#[test]
fn tinymce_sends_only_the_new_text() {
    let fields = format!("<label for=body>Body</label><textarea id=body name=body>{RICH_DRAFT}</textarea>");
    let script = "tinymce.init({ selector: '#body', license_key: 'gpl', promotion: false })";
    check_rich_editor(&form("tinymce/tinymce.min.js", &fields, script), "#body");
}

#[test]
fn a_form_is_stopped_if_its_editor_never_hands_over_the_text() {
    let script = "body.hidden = true; CodeMirror((editor) => body.after(editor), { value: body.value })";
    let site = form("codemirror/lib/codemirror.js codemirror/lib/codemirror.css", &body_with_long_draft(), script);
    let flow = "steps:\n  - browser: [{ open: SITE }, { fill: { Body: New } }, { click: Send it }]\n";
    project(&site, flow).run().exits(3).says("did not get the text from its editor");
    assert!(site.posts().is_empty());
}

const LISTS: &str = "<label for=from>From</label><select id=from name=from style='width:20em'>
      <option value=''>Choose<option value=gq selected>Equatorial Guinea<option value=gn>Guinea<option value=ng>Nigeria</select>
    <label for=to>To</label><select id=to name=to style='width:20em'>
      <option value=td>Chad<option value=gq>Equatorial Guinea<option value=gn>Guinea</select>
    <label for=tags>Tags</label><select id=tags name=tags multiple style='width:20em'>
      <option selected>old<option selected>sea<option>seal<option>wind</select>
    <input type=hidden name=own id=own>";

/// `start` makes a widget of a select, and gives a function that asks the widget itself for its value.
fn check_lists(files: &str, start: &str) {
    let script = format!(
        "const values = [from, to, tags].map({start});
        own.form.onsubmit = () => {{ own.value = values.map((value) => [value()].flat().sort()).join(' ') }};"
    );
    let site = form(files, LISTS, &script);
    let rounds = [
        "{ fill: { From: Guinea, To: Guinea, Tags: [sea, wind] } }",
        "{ select: [{ css: '#to', value: gq }, { css: '#tags', value: null }] }",
    ];
    let mut sent = sent(&site, &rounds);
    sent.iter_mut().for_each(|fields| drop(fields.as_object_mut().unwrap().shift_remove("search_terms")));
    let expected = [
        json!({ "from": "gn", "to": "gn", "tags": "sea|wind", "own": "gn gn sea,wind" }),
        json!({ "from": "gq", "to": "gq", "own": "gq gq " }),
    ];
    assert_eq!(sent, expected);
    fails(&site, "fill: { From: Niger }", "has no choice \"Niger\"");
}

#[test]
fn select2_and_its_form_hold_just_the_choices() {
    let files = "jquery/dist/jquery.min.js select2/dist/js/select2.min.js select2/dist/css/select2.min.css";
    check_lists(files, "(it) => ($(it).select2(), () => $(it).select2('data').map((choice) => choice.id))");
}

const CHOICES: &str = "choices.js/public/assets/scripts/choices.min.js choices.js/public/assets/styles/choices.min.css";
const TOM_SELECT: &str = "tom-select/dist/js/tom-select.complete.min.js tom-select/dist/css/tom-select.min.css";

#[test]
fn choices_and_its_form_hold_just_the_choices() {
    check_lists(
        CHOICES,
        "(it) => { const list = new Choices(it, { removeItemButton: true }); return () => list.getValue(true) }",
    );
}

#[test]
fn tom_select_and_its_form_hold_just_the_choices() {
    for plugins in ["[]", "['dropdown_input']"] {
        let start = format!(
            "(it) => {{ const list = new TomSelect(it, {{ plugins: {plugins} }}); return () => list.getValue() }}"
        );
        check_lists(TOM_SELECT, &start);
    }
}

#[test]
fn lists_that_load_their_choices_or_take_new_tags_are_filled_too() {
    let fields = "<p><label for=city>City</label><select id=city name=city></select></p>
        <div><label for=words>Words</label><input id=words name=words value=old,older></div>
        <div><label for=names>Names</label><input id=names name=names value=old></div>";
    let script = "const cities = [{ value: 1, text: 'New York' }, { value: 2, text: 'York' }];
        new TomSelect(city, { load: (query, give) => setTimeout(give, 300, cities) });
        new TomSelect(words, { create: true });
        new Choices(names);";
    let site = form(&format!("{CHOICES} {TOM_SELECT}"), fields, script);
    let sent = sent(&site, &["{ fill: { City: York, Words: [salt, sea], Names: [Kim, Sam] } }"]);
    assert_eq!(sent, [json!({ "city": "2", "words": "salt,sea", "names": "Kim,Sam" })]);
}

#[test]
fn flatpickr_sends_the_date_or_the_step_fails() {
    let fields = "<p><label>Day <input id=day name=day value=2020-01-01></label>
        <p><label for=due>Due</label><input id=due name=due>
        <p><label>Start <input id=start name=start></label><p><label>Stay <input id=stay name=stay></label>";
    let script = "flatpickr(day, { maxDate: '2028-01-01' });
        flatpickr(due, { altInput: true, allowInput: true, dateFormat: 'd.m.Y' });
        flatpickr(start, { enableTime: true });
        flatpickr(stay, { mode: 'range' });";
    let site = form("flatpickr/dist/flatpickr.min.js flatpickr/dist/flatpickr.min.css", fields, script);
    let rounds = [
        "{ fill: { Day: 2027-03-04, Due: 'March 5, 2027', Start: '2027-03-06 18:30', Stay: [2027-03-07, 2027-03-09] } }",
        "{ fill: { Day: null, Due: 2027-03-05 } }",
    ];
    let expected = [
        json!({ "day": "2027-03-04", "due": "05.03.2027", "start": "2027-03-06 18:30", "stay": "2027-03-07 to 2027-03-09" }),
        json!({ "day": "", "due": "05.03.2027", "start": "", "stay": "" }),
    ];
    assert_eq!(sent(&site, &rounds), expected);
    fails(&site, "fill: { Due: 03/04/2027 }", "written like \"31.12.2030\"");
    fails(&site, "fill: { Day: 2029-03-04 }", "does not allow \"2029-03-04\"");
}
