# Publishes one post through WordPress's block editor. Each title is published once, however often this runs.
#
#   WORDPRESS_PASSWORD=… openclaw flow run flows/publish-wordpress.yaml \
#     -i site=https://blog.example -i title="Hello" -i body="The first post."
name: publish-wordpress
description: Publish a post on WordPress
inputs:
  site: { type: string, description: The blog's address }
  title: { type: string }
  body: { type: string }
  user: editor
steps:
  - id: post
    once: "{{ inputs.site }} {{ inputs.title }}"
    # It goes by none of the site's words, so the blog may be in any language.
    browser:
      login:
        detect: { url: wp-login.php }
        steps:
          - fill:
              - { css: "#user_login", value: "{{ inputs.user }}" }
              - { css: "#user_pass", value: "{{ secrets.WORDPRESS_PASSWORD }}" }
          - click: { css: "#wp-submit" }
      # The guide that greets a new user.
      dismiss:
        - { css: .edit-post-welcome-guide .components-modal__header button }
      steps:
        - open: "{{ inputs.site }}/wp-admin/post-new.php"
        - fill: [{ css: .editor-post-title__input, value: "{{ inputs.title }}" }]
        - click: { css: .block-editor-default-block-appender__content }
        - fill: [{ css: "[data-type='core/paragraph']", value: "{{ inputs.body }}" }]
        - click: { css: .editor-post-publish-panel__toggle }
        - click: { css: .editor-post-publish-panel__header-publish-button button }
          commit: true
        - wait: { css: .post-publish-panel__postpublish-post-address input }
        - id: address
          evaluate:
            target: { css: .post-publish-panel__postpublish-post-address input }
            fn: (field) => field.value
            commit: false
    # Only run if the click may or may not have reached the blog, as after a crash.
    verify:
      - id: found
        http: "{{ inputs.site }}/?rest_route=/wp/v2/posts&per_page=100&_fields=title&search={{ inputs.title }}"
      # WordPress curls quotes and joins dashes in what it shows, so only the words are compared.
      - assert: >-
          (inputs.title | slugify)
          in (steps.found.json | map(attribute="title.rendered") | map("striptags") | map("slugify"))
outputs:
  url: "{{ steps.post.address if steps.post else none }}"
