//! What a profile keeps of the addresses and pages that it has seen. Those may hold secrets, and no login needs them.

use std::path::Path;

use super::profile::Profile;

/// How the names start of the files and folders in which Chromium keeps them.
const TRACES: [&str; 18] = [
    "Cache",
    "Code Cache",
    "DIPS",
    "Favicons",
    "History",
    "Network Action Predictor",
    "Reporting and NEL",
    "Segmentation Platform",
    "Session Storage",
    "Sessions",
    "Shared Dictionary",
    "Shortcuts",
    "Sync Data",
    "Top Sites",
    "Visited Links",
    "Web Data",
    "segmentation_platform",
    "shared_proto_db",
];

/// For a profile that no browser has open.
pub fn erase(profile: &Profile) {
    let data = profile.user_data();
    for folder in [data.join("Default"), data.join("Default/Network"), data] {
        erase_in(&folder);
    }
    // Pages' console lines are in it, each with the page's address.
    let _ = std::fs::remove_file(profile.dir.join("browser.log"));
}

fn erase_in(folder: &Path) {
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        if TRACES.iter().any(|trace| entry.file_name().to_string_lossy().starts_with(trace)) {
            let _ = std::fs::remove_file(entry.path()).or_else(|_| std::fs::remove_dir_all(entry.path()));
        }
    }
}
