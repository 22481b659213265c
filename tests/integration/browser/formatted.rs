//! Formatted text in real editors, and panels that are made sure to be open.

use super::widgets::{fails, form, sent};
use super::{assert_holds, pages, project};

const MARKDOWN: &str = r#"markdown: "High **water** at [six](https://example.com/a)\n\n- low\n- 雨""#;

#[test]
fn editors_get_formatting_in_place_of_what_they_held() {
    let site = form(
        "quill/dist/quill.snow.css quill/dist/quill.js trix/dist/trix.css trix/dist/trix.umd.min.js tinymce/tinymce.min.js",
        "<div id=quill><h1>Old</h1></div><input type=hidden name=quill>
        <input type=hidden id=trix name=trix value='<h1>Old</h1>'><trix-editor input=trix aria-label=Trix></trix-editor>
        <label for=tiny>Tiny</label><textarea id=tiny name=tiny><h1>Old</h1></textarea>
        <div contenteditable aria-label=Bare id=bare><h1>Old</h1></div><input type=hidden name=bare><input name=plain>",
        "const [form, editor] = [document.forms[0], new Quill('#quill', { theme: 'snow' })];
        tinymce.init({ selector: '#tiny', license_key: 'gpl', entity_encoding: 'raw', convert_urls: false });
        form.onsubmit = () => {
          form.elements.quill.value = editor.root.innerHTML;
          form.elements.bare.value = document.getElementById('bare').innerHTML;
        };",
    );
    let targets = ["css: .ql-editor", "target: Trix", "css: iframe", "target: Bare"];
    let entries = targets.map(|target| format!("{{ {target}, {MARKDOWN} }}")).join(", ");
    let hostile = r#"{ fill: { Bare: { html: "<p onclick=go()>{{ '<b>1</b>' }} <i>2</i><script>go()</script><a href=javascript:go()>3</a>" } } }"#;
    let values = r#"{ fill: { target: Bare, markdown: "*{{ '*a* <u>' }}* `{{ 'b_&' }}` [c](/{{ 'd) e' }})" } }"#;
    let sent = sent(&site, &[&format!("{{ fill: [{entries}] }}"), hostile, values]);
    for editor in ["quill", "trix", "tiny", "bare"] {
        let html = &sent[0][editor];
        for part in ["<strong>water</strong>", "href=\"https://example.com/a\"", "low</li>", "雨</li>"] {
            assert_holds(html, part);
        }
        assert!(!html.to_string().contains("Old") && !html.to_string().contains("<h1"), "{editor}: {html}");
    }
    assert_holds(&sent[1]["bare"], "&lt;b&gt;1&lt;/b&gt; <i>2</i>");
    assert!(!sent[1]["bare"].to_string().contains("go()"), "{}", sent[1]);
    assert_holds(&sent[2]["bare"], "<em>*a* &lt;u&gt;</em> <code>b_&amp;</code> <a href=\"/d) e\">c</a>");
    fails(&site, &format!("fill: {{ target: plain, {MARKDOWN} }}"), "takes no formatted text");
    assert_eq!(site.posts().len(), 3);
}

#[test]
fn an_editor_that_drops_some_of_the_text_fails_the_step() {
    let site = form(
        "",
        "<div contenteditable aria-label=Body onpaste=\"this.textContent = 'High'; return false\">Old</div>",
        "",
    );
    let flow = format!(
        "steps:\n  - browser: [{{ open: SITE }}, {{ fill: {{ Body: {{ {MARKDOWN} }} }} }}, {{ click: Send it }}]"
    );
    project(&site, &flow).run().exits(1).says("did not take all of the formatted text");
    assert!(site.posts().is_empty());
}

#[test]
fn a_panel_ends_up_as_asked_whatever_state_it_was_in() {
    let site = pages(&[(
        "/",
        "<details open><summary>Tags</summary>sea</details>
        <button aria-expanded=false onclick=\"clicks++; setTimeout(() => this.ariaExpanded = this.ariaExpanded != 'true', 200)\">More</button>
        <button onclick=\"clicks++; notes.hidden = !notes.hidden\">Notes</button><p id=notes hidden>Low water</p>
        <script>clicks = 0</script>",
    )]);
    let flow = "steps:
  - id: page
    browser:
      - open: SITE
      - click: { target: Tags, expanded: true }
      - { id: kept, exists: sea }
      - click: { target: Tags, expanded: false }
      - { id: closed, exists: sea }
      - click: { target: More, expanded: true }
      - click: { target: More, expanded: true }
      - click: { target: Notes, shows: Low water }
      - click: { target: Notes, shows: Low water }
      - { id: clicks, evaluate: clicks, commit: false }
outputs: { seen: '{{ [steps.page.kept.found, steps.page.closed.found, steps.page.clicks] }}' }";
    assert_eq!(project(&site, flow).outputs()["seen"], serde_json::json!([true, false, 2]));
    let click = |options: &str| {
        project(&site, &format!("steps:\n  - browser: [{{ open: SITE }}, {{ click: {{ {options} }} }}]")).run()
    };
    click("target: Notes, expanded: true").exits(1).says("does not say whether its panel is open");
    click("target: More, expanded: true, commit: true").exits(2).says("cannot be the commit point");
}
