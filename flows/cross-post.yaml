# Set these in `.env` beside this file, and check them with `openclaw doctor`:
#   WORDPRESS_URL, WORDPRESS_USER, WORDPRESS_PASSWORD, BLUESKY_HANDLE, BLUESKY_PASSWORD, MASTODON_URL, MASTODON_TOKEN
# The first run posts all that the feed lists. To start from now, give `dedupe` a `first_run: none`.
name: cross-post
description: Posts each entry of a feed to a blog and two networks, and keeps the posts up to date
on: { cron: "*/15 * * * *" }
steps:
  - { id: news, feed: https://town.example/feed.xml }
  - { id: fresh, dedupe: { items: "{{ steps.news.entries }}", key: id, watch: [title, content] } }
  - for_each: steps.fresh
    publish:
      to: [wordpress, bluesky, mastodon]
      title: "{{ item.title }}"
      text: "{{ item.content }}"
      url: "{{ item.url }}"
      image: "{{ item.image }}"
