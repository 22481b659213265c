# Writes one page of a DokuWiki through its own editor. Each page is written once, however often this runs.
#
#   WIKI_PASSWORD=… openclaw flow run flows/publish-dokuwiki.yaml \
#     -i site=https://wiki.example -i page=news:today -i body="Hello"
name: publish-dokuwiki
description: Publish a page on DokuWiki
inputs:
  site: { type: string, description: "The wiki's address, without doku.php" }
  page: { type: string, description: "The page's id, such as news:today" }
  body: { type: string, description: The text in wiki syntax }
  summary: Published by a flow
  user: editor
steps:
  - id: page
    once: "{{ inputs.site }} {{ inputs.page }}"
    browser:
      login:
        detect: { css: ".action.login" }
        steps:
          # A page that anyone may read shows its source in place of the login form.
          - id: form
            exists: { css: "#dw__login" }
          - when: not steps.form.found
            open: "{{ inputs.site }}/doku.php?do=login"
          - fill: { Username: "{{ inputs.user }}", Password: "{{ secrets.WIKI_PASSWORD }}" }
          - click: { role: button, name: Log In }
      steps:
        - open: "{{ inputs.site }}/doku.php?id={{ inputs.page }}&do=edit"
        - fill:
            - { css: "#wiki__text", value: "{{ inputs.body }}" }
            - { name: Edit summary, value: "{{ inputs.summary }}" }
        - click: Save
          commit: true
        # The line that says when the page was last modified, in any language.
        - wait: { css: .mode_show .docInfo bdi }
    # Only run if the click may or may not have reached the wiki, as after a crash.
    verify:
      - id: saved
        http: { url: "{{ inputs.site }}/doku.php?id={{ inputs.page }}&do=export_raw", expect: [404] }
      - assert: steps.saved.text.split() == inputs.body.split()
outputs:
  url: "{{ inputs.site }}/doku.php?id={{ inputs.page | urlencode }}"
