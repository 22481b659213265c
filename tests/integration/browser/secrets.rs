//! A secret that passes through the browser is left in neither its profile nor a picture.

use std::path::{Path, PathBuf};

use axum::response::IntoResponse;

use super::{page, project};
use crate::support::Site;

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}

#[test]
fn a_secret_in_an_address_is_not_left_in_the_profile() {
    let site = Site::answering(|request| {
        let body = "<title>Report</title><script src='/a.js'></script><form action=/next><label>Code <input name=code>\
                    </label><button>Go</button></form><script>console.error('oh'); localStorage.kept = 'biscuit'</script>";
        let body =
            if request.path == "/a.js" { "1".into_response() } else { page(&format!("{body}{}", request.query)) };
        ([("cache-control", "max-age=600"), ("set-cookie", "sid=1; Max-Age=600")], body)
    });
    let flow = "steps:\n  - browser: [{open: 'SITE/?key={{ secrets.KEY }}'}, {fill: {Code: '{{ secrets.KEY }}'}}, \
                {click: Go, commit: false}, {wait: code=}]";
    for executable in ["chromium-headless-shell", "chromium"] {
        let project = project(&site, flow).env("KEY", "marmalade-77");
        project.write("state/openclaw.json", format!("{{browser: {{executablePath: '{executable}'}}}}"));
        project.run().exits(0);
        let holding = |text: &str| {
            let spellings = [text.to_owned(), text.chars().flat_map(|c| [c, '\0']).collect()];
            let mut files = files_in(&project.path("state"));
            files.retain(|file| {
                let bytes = std::fs::read(file).unwrap_or_default();
                spellings.iter().any(|spelling| memchr::memmem::find(&bytes, spelling.as_bytes()).is_some())
            });
            files
        };
        assert_eq!(holding("marmalade"), Vec::<PathBuf>::new());
        assert!(!holding("biscuit").is_empty());
    }
}

#[test]
fn a_secret_that_a_page_prints_is_not_in_the_picture_of_a_failure() {
    let site = Site::answering(|request| {
        let key = &request.query;
        let (start, end) = key.split_at(4);
        page(&format!(
            "<style>* {{ font: 20px monospace }}</style>Your key is {key}.<p><b>{start}</b>{end}</p><input value={key}>\
             <select><option>{key}</select><iframe srcdoc='<tt>{key}</tt>'></iframe><div id=host></div>\
             <script>host.attachShadow({{ mode: 'open' }}).append('{key}')</script>"
        ))
    });
    let picture = |value: &str, key: &str| {
        let flow =
            format!("steps:\n  - browser: [{{open: 'SITE/?{value}'}}, {{click: Absent, timeout: 300ms, retry: 0}}]");
        let project = project(&site, &flow).env("KEY", key);
        project.run().exits(1);
        let files = files_in(&project.path("state/flow/runs"));
        std::fs::read(files.iter().find(|file| file.extension().is_some_and(|it| it == "png")).unwrap()).unwrap()
    };
    let hidden = picture("{{ secrets.KEY }}", "marmalade-77");
    assert!(hidden == picture("{{ secrets.KEY }}", "WALNUT-FERRY"));
    assert!(hidden != picture("marmalade-77", "unused"));
}
