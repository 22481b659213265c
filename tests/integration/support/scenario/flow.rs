//! Flows of the shapes that people write, and the edits that they make to them.

use fastrand::Rng;
use serde_json::{Value as Json, json};

use super::world::{Addresses, RECEIVERS};

const RECIPIENTS: [&str; 3] = ["ann", "bob", "cy"];

pub struct Flow {
    key: &'static str,
    pub limit: Option<usize>,
    /// Each story's page is read first, with this `on_error`.
    pub pages: Option<Option<&'static str>>,
    parts: Vec<Part>,
    has_extra_step: bool,
}

/// One step of the flow, with its channels.
struct Part {
    shape: Shape,
    order: Order,
    channels: Vec<Channel>,
}

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Loop,
    ApprovedLoop,
    Digest,
    /// A digest under a `once` key of the day.
    DailyDigest,
    Batches,
    PriceAlert,
}

#[derive(Clone, Copy, PartialEq)]
enum Order {
    AsListed,
    Reversed,
    Sorted,
    EvenOnly,
}

/// An effect, and the place at a receiver that only it posts to.
#[derive(Clone)]
pub struct Channel {
    pub name: String,
    pub way: Way,
    pub checks_reply: bool,
    pub receiver: usize,
    to_recipients: bool,
    is_subflow: bool,
    has_id: bool,
    has_once: bool,
    has_verify: bool,
    has_retry: bool,
    has_fallback: bool,
    has_report: bool,
    has_typo: bool,
    continues: bool,
    /// A channel that is added later is owed only the stories from then on.
    first_story: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Http,
    Curl,
    /// `write`, and then `curl` sends the file.
    File,
}

fn one_in(random: &mut Rng, count: u8) -> bool {
    random.u8(..count) == 0
}

impl Flow {
    pub fn generate(random: &mut Rng) -> Self {
        let mut flow = Self {
            key: "id",
            limit: one_in(random, 6).then(|| random.usize(1..4)),
            pages: one_in(random, 3).then(|| one_in(random, 2).then_some("continue")),
            parts: Vec::new(),
            has_extra_step: false,
        };
        for _ in 0..random.usize(1..=3) {
            flow.add_channel(random, 0);
        }
        if one_in(random, 5) {
            let channels = (0..random.usize(1..=2)).map(|n| Channel::generate(random, format!("price{n}"), false));
            let alert = Part { shape: Shape::PriceAlert, channels: channels.collect(), order: Order::AsListed };
            flow.parts.insert(random.usize(..=flow.parts.len()), alert);
        }
        flow
    }

    fn add_channel(&mut self, random: &mut Rng, first_story: usize) {
        use Shape::{ApprovedLoop, Batches, DailyDigest, Digest, Loop};
        let shape = random.choice([Loop, Loop, Loop, Loop, Loop, ApprovedLoop, Digest, DailyDigest, Batches]).unwrap();
        let is_loop = matches!(shape, Loop | ApprovedLoop);
        let channel =
            Channel { first_story, ..Channel::generate(random, format!("c{}", self.channels().count()), is_loop) };
        match self.parts.last_mut().filter(|last| last.shape == shape && random.bool()) {
            Some(block) => block.channels.push(channel),
            None => {
                let orders = [Order::AsListed, Order::AsListed, Order::Reversed, Order::Sorted, Order::EvenOnly];
                self.parts.push(Part { shape, order: random.choice(orders).unwrap(), channels: vec![channel] });
            }
        }
    }

    pub fn channels(&self) -> impl Iterator<Item = &Channel> {
        self.parts.iter().flat_map(|part| &part.channels)
    }

    /// The places that may refuse a story for good. A batch that one recipient has is not divided for another.
    pub fn choosy_places(&self) -> Vec<String> {
        let channels = self.parts.iter().flat_map(|part| part.channels.iter().map(move |one| (part.shape, one)));
        let is_divisible = |(shape, channel): &(Shape, &Channel)| *shape != Shape::Batches || !channel.to_recipients;
        channels.filter(is_divisible).flat_map(|(_, channel)| channel.places()).collect()
    }

    /// Makes one edit, and says which.
    pub fn edit(&mut self, random: &mut Rng, stories_so_far: usize) -> &'static str {
        let part = random.usize(..self.parts.len());
        let channels = &mut self.parts[part].channels;
        let channel = random.usize(..channels.len());
        let (edit, channel) = (random.u8(..8), &mut channels[channel]);
        match edit {
            0 => channel.has_retry = true,
            1 => channel.has_id = true,
            2 => self.has_extra_step = true,
            3 => self.key = "url",
            4 => self.parts.reverse(),
            5 => self.parts[part].channels.reverse(),
            6 => self.add_channel(random, stories_so_far),
            _ => drop(self.correct_typos()),
        }
        ["retry", "an id", "a step", "another key", "parts reordered", "block reordered", "a destination", "typos"]
            [usize::from(edit)]
    }

    pub fn correct_typos(&mut self) -> bool {
        let channels = self.parts.iter_mut().flat_map(|part| &mut part.channels);
        channels.map(|channel| std::mem::take(&mut channel.has_typo)).filter(|had_typo| *had_typo).count() > 0
    }

    /// Each channel with each story or price that it must get.
    pub fn promises(&self, healthy_stories: &[usize], last_price: usize) -> Vec<String> {
        let mut promises = Vec::new();
        for (part, channel) in self.parts.iter().flat_map(|part| part.channels.iter().map(move |one| (part, one))) {
            let is_owed =
                |n: &&usize| **n >= channel.first_story && (part.order != Order::EvenOnly || n.is_multiple_of(2));
            let news: Vec<String> = match part.shape {
                Shape::PriceAlert => (1..=last_price).map(|price| format!("p{price}.")).collect(),
                _ => healthy_stories.iter().filter(is_owed).map(|story| format!("s{story}.")).collect(),
            };
            promises.extend(channel.places().iter().flat_map(|at| news.iter().map(move |news| format!("{at} {news}"))));
        }
        promises
    }

    /// The name and text of `flow.yaml` and of each subflow.
    pub fn files(&self, addresses: &Addresses) -> Vec<(String, String)> {
        let source = &addresses.source;
        let mut dedupe = json!({"items": "{{ steps.list.json.stories }}", "key": self.key});
        self.limit.iter().for_each(|limit| dedupe["limit"] = json!(limit));
        let mut steps = vec![
            json!({"id": "list", "http": format!("{source}/list"), "retry": 0}),
            json!({"id": "fresh", "dedupe": dedupe}),
        ];
        if self.parts.iter().any(|part| part.shape == Shape::PriceAlert) {
            steps.push(json!({"id": "price", "diff": "{{ steps.list.json.price }}"}));
        }
        if self.has_extra_step {
            steps.push(json!({"set": "{{ steps.fresh | length }}"}));
        }
        if let Some(on_error) = self.pages {
            let mut pages = json!({"id": "pages", "for_each": "steps.fresh", "http": "{{ item.url }}", "retry": 0});
            on_error.iter().for_each(|on_error| pages["on_error"] = json!(on_error));
            steps.push(pages);
        }
        steps.extend(self.parts.iter().flat_map(|part| part.steps(self.pages.is_some(), addresses)));

        let text = |head: &str, steps: &[Json]| {
            steps.iter().fold(format!("{head}steps:\n"), |text, step| format!("{text}  - {step}\n"))
        };
        let subflows = self.channels().filter(|channel| channel.is_subflow).map(|channel| {
            let head = "inputs: {text: {type: string}, to: {type: string, default: ''}}\n";
            (format!("{}.yaml", channel.name), text(head, &channel.sending("inputs.text", "inputs.to", addresses)))
        });
        [("flow.yaml".to_owned(), text("", &steps))].into_iter().chain(subflows).collect()
    }
}

impl Part {
    fn steps(&self, has_pages: bool, addresses: &Addresses) -> Vec<Json> {
        let (list, field) = if has_pages { ("steps.pages", "json.") } else { ("steps.fresh", "") };
        let list = match self.order {
            Order::AsListed => list.to_owned(),
            Order::Reversed => format!("{list} | reverse | list"),
            Order::Sorted => format!("{list} | sort(attribute='{field}title')"),
            Order::EvenOnly => format!("{list} | selectattr('{field}is_even') | list"),
        };
        let titles = |list: &str| format!("({list} | map(attribute='{field}title') | join(' '))");
        let sending = |text: &str| -> Vec<Json> {
            self.channels
                .iter()
                .flat_map(|channel| channel.steps(text, &format!("item.{field}id"), addresses))
                .collect()
        };
        let title = format!("item.{field}title");
        match self.shape {
            Shape::Loop => vec![around("for_each", &list, sending(&title))],
            Shape::ApprovedLoop => {
                let question = json!({"approve": format!("Post {{{{ {title} }}}}?")});
                vec![around("for_each", &list, [vec![question], sending(&title)].concat())]
            }
            Shape::Batches => vec![around("for_each", &format!("{list} | batch(2)"), sending(&titles("item")))],
            Shape::PriceAlert => {
                // The price as `diff` gives it, or as the source does.
                let price = if self.channels.len() == 1 { "steps.price.after" } else { "steps.list.json.price" };
                vec![around("when", "steps.price.changed", sending(price))]
            }
            Shape::Digest => vec![around("when", &list, sending(&titles(&list)))],
            Shape::DailyDigest => {
                let daily = |channel: &Channel| {
                    let steps = channel.steps(&titles(&list), "", addresses);
                    json!({"id": format!("daily_{}", channel.name), "when": list, "once": "{{ env.DAY }}", "steps": steps})
                };
                self.channels.iter().map(daily).collect()
            }
        }
    }
}

/// `steps` under a loop or a condition, which a single step takes itself.
fn around(key: &str, expression: &str, mut steps: Vec<Json>) -> Json {
    let mut step =
        if steps.len() == 1 && steps[0].get(key).is_none() { steps.remove(0) } else { json!({"steps": steps}) };
    step[key] = json!(expression);
    step
}

impl Channel {
    fn generate(random: &mut Rng, name: String, is_in_loop: bool) -> Self {
        let way = random.choice([Way::Http, Way::Http, Way::Http, Way::Http, Way::Curl, Way::File]).unwrap();
        let has_once = is_in_loop && one_in(random, 6);
        Self {
            name,
            way,
            checks_reply: way == Way::Http && one_in(random, 8),
            receiver: random.usize(..RECEIVERS),
            to_recipients: one_in(random, 6),
            is_subflow: one_in(random, 6),
            has_id: has_once || random.bool(),
            has_once,
            has_verify: way == Way::File || random.bool(),
            has_retry: one_in(random, 8),
            has_fallback: one_in(random, 8),
            has_report: one_in(random, 10),
            has_typo: one_in(random, 10),
            continues: one_in(random, 4),
            first_story: 0,
        }
    }

    fn places(&self) -> Vec<String> {
        match self.to_recipients {
            true => RECIPIENTS.iter().map(|to| format!("{}-{to}", self.name)).collect(),
            false => vec![self.name.clone()],
        }
    }

    /// The steps that send the expression `text` to all of its places.
    fn steps(&self, text: &str, story_id: &str, addresses: &Addresses) -> Vec<Json> {
        let mut steps = if self.is_subflow {
            let mut inputs = json!({"text": format!("{{{{ {text} }}}}")});
            if self.to_recipients {
                inputs["to"] = json!("{{ to }}");
            }
            vec![json!({"flow": {"file": format!("{}.yaml", self.name), "inputs": inputs}})]
        } else {
            self.sending(text, "to", addresses)
        };
        if self.to_recipients {
            steps = vec![json!({"for_each": RECIPIENTS, "as": "to", "steps": steps})];
        }
        if self.has_once && steps.len() == 1 && !self.to_recipients {
            (steps[0]["id"], steps[0]["once"]) = (json!(self.name), json!(format!("{{{{ {story_id} }}}}")));
        } else if self.has_once {
            steps = vec![
                json!({"id": format!("once_{}", self.name), "once": format!("{{{{ {story_id} }}}}"), "steps": steps}),
            ];
        }
        steps
    }

    fn sending(&self, text: &str, to: &str, addresses: &Addresses) -> Vec<Json> {
        let place = if self.to_recipients { format!("{}-{{{{ {to} }}}}", self.name) } else { self.name.clone() };
        let url = |receiver: usize| format!("{}/posts/{place}", addresses.receivers[receiver % RECEIVERS]);
        let (own, body) = (url(self.receiver), format!("{{{{ {text} }}}}"));
        let target = if self.has_typo { own.replace("/posts/", "/psots/posts/") } else { own.clone() };
        let mut post = match self.way {
            Way::Http => json!({"http": {"url": target, "body": body}}),
            Way::Curl => json!({"exec": ["curl", "-sf", "-d", body, target]}),
            Way::File => json!({"exec": ["curl", "-sf", "-d", "@post.txt", target]}),
        };
        let look = format!("look_{}", self.name);
        let verify = json!([{"id": look, "http": own, "retry": 0}, {"assert": format!("{text} in steps.{look}.text")}]);
        let report = json!({"url": format!("{}/alerts", addresses.source), "body": format!("{body}: {{{{ error }}}}")});
        let keys = [
            (self.has_id, "id", json!(self.name)),
            (self.has_verify, "verify", verify),
            (self.has_verify, "settle", json!("50ms")),
            (self.has_retry, "retry", json!({"times": 1, "delay": "1ms"})),
            (self.has_fallback, "fallback", json!([{"http": {"url": url(self.receiver + 1), "body": body}}])),
            (self.has_report, "on_failure", json!([{"http": report}])),
            (self.checks_reply, "refused_when", json!("not result.json.ok")),
            (self.continues, "on_error", json!("continue")),
        ];
        keys.into_iter().filter(|(is_set, ..)| *is_set).for_each(|(_, key, value)| post[key] = value);
        let file = (self.way == Way::File).then(|| json!({"write": {"path": "post.txt", "content": body}}));
        file.into_iter().chain([post]).collect()
    }
}
