//! What only a cluster does. The tests in `engine` run on one too; see `scripts/test-cluster`.

mod history;
mod losses;
mod moving;
mod placement;
mod schedules;
mod trials;

use crate::support::cluster::{Cluster, shared_postgres, shared_temporal};
use crate::support::{Project, Running, eventually};

/// `project` on a cluster that has no worker yet.
fn on_cluster(project: Project) -> Project {
    project.join(Cluster::on(shared_temporal(), shared_postgres()))
}

/// As [`on_cluster`], where a silent worker is soon given up.
fn on_impatient_cluster(project: Project) -> Project {
    on_cluster(project).env("OPENCLAW_WORKER_TIMEOUT", "6s")
}

impl Project {
    /// Starts a worker with more arguments and variables than the project's other commands have.
    fn worker_with(&self, args: &[&str], env: &[(&str, &str)]) -> Running {
        let mut command = self.command(&[&["worker"], args].concat());
        command.envs(env.iter().copied());
        let worker = Running::start(command);
        eventually("the worker says something", || !worker.printed().stderr.is_empty());
        worker.printed().says("working on the queue");
        worker
    }

    fn worker(&self) -> Running {
        self.worker_with(&[], &[])
    }
}
