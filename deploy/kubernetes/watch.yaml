# With no `groups` or `dead_letters`, all that the login may describe are watched.
alerts:
  notify:
    - alertmanager: http://alertmanager:9093
