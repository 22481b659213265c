//! A value that the page drops after `fill` has checked it must not be sent as if it were there.

use super::{pages, project};

fn flow(fields: &str) -> String {
    format!("steps:\n  - browser: [{{ open: SITE }}, {{ fill: {fields} }}, {{ click: Send }}]\n")
}

const FORM: &str = r#"<form method=post>
  <label>Region <select name=region><option>North<option>South</select></label>
  <label>Country <select name=country onchange="region.selectedIndex = 0"><option>Chad<option>Peru</select></label>
  <label>Day <input name=day value=2020-01-01 onblur="if (!Date.parse(value)) value = defaultValue"></label>
  <label>Count <input name=count onblur="value = Math.min(value, 99)"></label>
  <label>Price <input name=price onblur="value = Number(value).toFixed(2)"></label>
  <label>Cents <input oninput="value = (value.replace(/\D/g, '') / 100).toFixed(2)"></label>
  <label>Site <input name=site onblur="value = 'https://' + value"></label>
  <label>Tag <input onblur="tags.value = value; value = ''"></label><input type=hidden name=tags>
  <button>Send</button></form>"#;

#[test]
fn a_value_that_the_page_takes_back_stops_the_form() {
    let site = pages(&[("/", FORM)]);
    let run = |fields| project(&site, &flow(fields)).run();
    run("{ Region: South, Country: Peru }").exits(1).says("\"Region\" (select) lost its value");
    run("{ Count: 500, Price: 1 }").exits(1).says("\"Count\" (input) lost its value");
    run("{ Cents: 1250 }").exits(1).says("it holds \"12.50\"");
    run("{ Day: soon }").exits(3).says("the form was not submitted, because textbox \"Day\" (input) lost its value");
    assert!(site.posts().is_empty());
}

#[test]
fn a_value_that_the_page_rewords_or_moves_is_sent() {
    let site = pages(&[("/", FORM)]);
    project(&site, &flow("{ Country: Peru, Region: South, Price: 12.5, Site: a.test, Tag: sea }")).run().exits(0);
    let expected = "region=South&country=Peru&day=2020-01-01&count=&price=12.50&site=https%3A%2F%2Fa.test&tags=sea";
    assert_eq!(site.posts(), [expected]);
}

#[test]
fn a_drawn_list_must_change_what_its_form_sends() {
    let list = |name: &str, on_choice: &str| {
        format!(
            r#"<div><input type=hidden name={name} value=s><div role=combobox aria-label={name} onclick="lastChild.hidden = false">
            <span>Small</span><ul role=listbox hidden onclick="parentNode.firstElementChild.textContent = event.target.textContent;
              {on_choice}; hidden = true; event.stopPropagation()"><li>Small<li>Extra Large<li>Large</ul></div></div>"#
        )
    };
    let (sound, broken) = (list("Size", "forms[0].Size.value = event.target.textContent[0]"), list("Fit", ""));
    let site = pages(&[("/", &format!("<form method=post>{sound}{broken}<button>Send</button></form>"))]);
    project(&site, &flow("{ Fit: Large }")).run().exits(1).says("did not take the choice");
    project(&site, &flow("{ Size: Large }")).run().exits(0);
    assert_eq!(site.posts(), ["Size=L&Fit=s"]);
}

/// As Selectize and jQuery UI's date picker do.
#[test]
fn older_widgets_without_roles_hand_their_values_to_the_form() {
    let site = pages(&[(
        "/",
        r#"<form method=post><label for=search>Size</label><select name=size hidden><option>Small</select>
        <div><input id=search oninput="found.hidden = false">
          <div id=found hidden onclick="document.forms[0].size.add(new Option('Large', 'Large', true, true)); hidden = true">Large</div></div>
        <label>Day <input onkeyup="day.value = value"></label><input type=hidden name=day value=old>
        <button>Send</button></form>"#,
    )]);
    project(&site, &flow("{ Size: Large, Day: 2027-03-04 }")).run().exits(0);
    assert_eq!(site.posts(), ["size=Large&day=2027-03-04"]);
}

#[test]
fn a_form_that_the_browser_refuses_to_submit_is_no_success() {
    let form = "<form method=post><label>Name <input name=name></label><label>Mail <input required></label><button>Send</button></form>";
    let site = pages(&[("/", form)]);
    for submit in ["click: Send", "press: Enter"] {
        let flow = flow("{ Name: Kim }").replace("click: Send", submit);
        project(&site, &flow)
            .run()
            .exits(3)
            .says("the form was not submitted, because textbox \"Mail\" (input) is not valid");
    }
    assert!(site.posts().is_empty());
}
