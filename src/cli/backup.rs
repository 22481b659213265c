//! `openclaw backup` and `openclaw restore`.

use std::path::PathBuf;

use super::{Exit, output};
use crate::backup;
use crate::config::Config;
use crate::failure::Result;
use crate::invocation::pasteable;
use crate::store::Store;

#[derive(clap::Args)]
pub struct Backup {
    /// The archive to write, such as backup.zip. It holds your logins
    file: PathBuf,
}

#[derive(clap::Args)]
pub struct Restore {
    /// An archive that `openclaw backup` wrote
    #[arg(required_unless_present = "finish")]
    file: Option<PathBuf>,
    /// Stop asking whether things were sent after the backup that was last restored
    #[arg(long, conflicts_with = "file")]
    finish: bool,
}

impl Backup {
    pub fn run(self, config: &Config) -> Result<Exit> {
        backup::create(config, &self.file)?;
        output::say(format_args!("backed up to {}; it holds your logins, so keep it private", self.file.display()));
        Ok(Exit::Succeeded)
    }
}

impl Restore {
    pub async fn run(self, config: &Config) -> Result<Exit> {
        let Some(file) = self.file else {
            output::say(match Store::open(config)?.finish_restore().await? {
                true => {
                    "nothing more is put in doubt because of the restore; what is in doubt now still needs an answer"
                }
                false => "there is no restore to finish",
            });
            return Ok(Exit::Succeeded);
        };
        let restored = backup::restore(config, &file).await?;
        output::say(format_args!("restored the backup of {}", output::local_time(restored.made_at)));
        if let Some(folder) = restored.set_aside {
            output::say(format_args!("what was there before is kept in {}", folder.display()));
        }
        output::say(
            "what may have been sent since then is not sent again until `verify` or you have said that it was not",
        );
        output::say(pasteable("if no flow has run since, say so: openclaw restore --finish"));
        Ok(Exit::Succeeded)
    }
}
