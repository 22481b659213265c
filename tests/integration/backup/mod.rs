//! `backup` and `restore`, and the store as a single file.

mod archives;
mod forgotten;

use crate::support::{Output, Project};

const RELAY: &str = "
steps:
  - {id: list, http: BLOG/items, retry: 0}
  - {id: fresh, dedupe: {items: '{{ steps.list.json }}', key: id}}
  - id: post
    for_each: steps.fresh
    http: {url: BLOG/posts, body: '{{ item.id }}'}
";

impl Project {
    #[track_caller]
    fn back_up(&self) {
        self.openclaw(&["backup", "backup.zip"]).exits(0);
    }

    /// Loses all state, and restores the backup.
    #[track_caller]
    fn lose_and_restore(&self) -> Output {
        std::fs::remove_dir_all(self.path("state")).unwrap();
        self.openclaw(&["restore", "backup.zip"]).exits(0)
    }
}
