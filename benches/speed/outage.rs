//! What a run costs while items wait for a destination that is down.

use crate::support::{Blog, Project, Treatment, reserved_port};
use crate::timing::{self, Sample};

const RUNS: usize = 15;
const FLOW: &str = "steps:
  - {id: list, http: BLOG/items}
  - {id: fresh, dedupe: {items: '{{ steps.list.json }}', key: id}}
  - for_each: steps.fresh
    steps:
      - http: {url: BLOG/posts, body: '{{ item.id }}'}
      - http: {url: DOWN/posts, body: '{{ item.id }}'}";

pub fn compare() {
    println!("| The destination | 10 waiting, ms | 1,000 waiting, ms | Ratio |\n|---|---|---|---|");
    for (name, status) in [("refuses connections", None), ("answers 429", Some(429)), ("answers 502", Some(502))] {
        let down = Blog::start();
        match status {
            Some(502) => down.go_down(),
            _ => down.treat(|_| Treatment::Refuse(429)),
        }
        let address = status.map_or(format!("http://127.0.0.1:{}", reserved_port()), |_| down.site.url.clone());
        let queues = [10, 1000].map(|waiting| Queue::of(waiting, &address));
        // The two take turns, so that both meet the same machine.
        let (few, many) = (0..RUNS).map(|_| (queues[0].time_a_run(), queues[1].time_a_run())).unzip();
        let (few, many) = (timing::summarize(few).ms, timing::summarize(many).ms);
        println!("| {name} | {few:.1} | {many:.1} | {:.2} |", many / few);
    }
}

struct Queue {
    waiting: usize,
    _source: Blog,
    project: Project,
}

impl Queue {
    fn of(waiting: usize, address: &str) -> Self {
        let source = Blog::start();
        let project = source.project(&FLOW.replace("DOWN", address));
        source.list(0..waiting);
        project.run();
        assert_eq!(source.posts().len(), waiting);
        source.list(waiting - 10..waiting);
        Self { waiting, _source: source, project }
    }

    fn time_a_run(&self) -> Sample {
        let mut command = self.project.command(&["flow", "run", "flow.yaml", "--json", "--allow-host", "127.0.0.1"]);
        let ms = timing::ms(|| {
            let summary: serde_json::Value = serde_json::from_slice(&command.output().unwrap().stdout).unwrap();
            assert_eq!(summary["unfinished"], self.waiting);
        });
        Sample { ms, ..Sample::default() }
    }
}
