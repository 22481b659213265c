- name: gives each destination its own form of an entry
  steps: &feed
    news:
      entries:
        - &ferry { id: a, title: Ferry, content: It is **back**., url: https://town.example/ferry, image: null }
  expect:
    effects:
      - publish: { to: wordpress, title: Ferry, text: { contains: <p>It is <strong>back</strong>.</p> } }
      - publish: { to: bluesky, text: "Ferry\n\nIt is back.\n\nhttps://town.example/ferry" }
      - publish: { to: mastodon, text: "Ferry\n\nIt is back.\n\nhttps://town.example/ferry" }
- name: posts nothing twice
  steps: *feed
  expect: { effects: [] }
- name: takes up an entry that has changed
  steps:
    news: { entries: [{ <<: *ferry, content: It is back on Monday. }] }
  expect:
    effects:
      - publish: { to: wordpress, text: { contains: on Monday } }
      - publish: { to: bluesky }
      - publish: { to: mastodon, text: { contains: on Monday } }
