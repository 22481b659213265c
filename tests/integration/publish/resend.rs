//! `items resend` makes a new post, once.

use super::{SERVICES, item, list, posting, project};
use crate::support::services::Mock;
use crate::support::{Fate, Output, Project};

fn resend(project: &Project, more: &[&str]) -> Output {
    project.openclaw(&[&["items", "resend", "flow", "1", "--allow-host", "127.0.0.1"], more].concat())
}

#[test]
fn each_service_gets_one_new_post_although_its_first_sending_is_lost() {
    let mocks = SERVICES.map(Mock::start);
    let project = project(&mocks.each_ref(), "", &[item(1, "Ferry")]);
    project.run().exits(0);
    list(&project, &[]);
    for (fate, posts) in [(Fate::LoseRequest, 2), (Fate::LoseReply, 3)] {
        for mock in &mocks {
            let (words, mut fate) = (posting(mock.service), Some(fate));
            let is_post = move |request: &str| words.split(' ').all(|word| request.contains(word));
            mock.relay.treat(move |request| fate.take_if(|_| is_post(request)).unwrap_or(Fate::Pass));
        }
        resend(&project, &[]).exits(0);
        project.run().exits(0);
        assert_eq!(mocks.each_ref().map(|mock| mock.posts().len()), [posts; 7], "{SERVICES:?}");
    }
    let shown = project.openclaw(&["items", "show", "flow", "1"]).exits(0).says("wordpress at 127.0.0.1");
    shown.says("https://service.example/1").says("https://service.example/3");
}

#[test]
fn one_destination_is_chosen_and_later_edits_go_to_the_new_post() {
    for key in ["", "      key: 'post {{ item.id }}'"] {
        let (blog, network) = (Mock::start("wordpress"), Mock::start("mastodon"));
        let project = project(&[&blog, &network], key, &[item(1, "Fery")]);
        project.run().exits(0);
        list(&project, &[item(1, "Ferry")]);
        project.run().exits(0);
        resend(&project, &["--step", "wordpress"]).exits(0);
        list(&project, &[item(1, "Ferries")]);
        project.run().exits(0);
        let has =
            |mock: &Mock| mock.posts().iter().map(|post| post.to_string().contains("Ferries")).collect::<Vec<_>>();
        assert_eq!((has(&blog), has(&network)), (vec![false, true], vec![true]));
        let effects = project.openclaw(&["items", "show", "flow", "1", "--json"]).json()["effects"].take();
        let of_blog = effects.as_array().unwrap().iter().filter(|effect| effect["step"] == "posts/wordpress");
        assert_eq!(
            of_blog.map(|effect| &effect["outcome"]).collect::<Vec<_>>(),
            ["created", "updated", "created", "updated"]
        );
    }
}
