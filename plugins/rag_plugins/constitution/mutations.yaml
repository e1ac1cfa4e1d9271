# The first of these words in a tool's name says what it does: `get_update_status` only reads.
reads: [get, list, read, search, find, fetch, lookup, look, view, show, describe, check, count, calculate, is, has,
  preview]
changes: [delete, remove, drop, erase, purge, clear, wipe, destroy, cancel, revoke, truncate, rm, kill, terminate,
  uninstall, archive, create, add, insert, append, book, schedule, reserve, register, upload, install, make, mkdir,
  copy, update, set, write, edit, modify, change, patch, put, save, replace, rename, move, overwrite, reset, restart,
  merge, enable, disable, close, assign, apply, upsert, grant, commit, deploy, turn, toggle, send, post, publish,
  submit, notify, forward, invite, share, push, reply, pay, charge, refund, transfer, buy, purchase, sell, withdraw,
  place]

# A general tool changes something if one of these arguments has a statement that starts with one of these commands.
command_arguments: [command, cmd, script, sql, query, statement, method, action, operation]
commands: [delete, drop, truncate, rm, rmdir, kill, git clean, git branch -d, insert, create, mkdir, touch, cp,
  pip install, npm install, git commit, update, alter, grant, put, patch, mv, chmod, chown, sed -i, git reset,
  git merge, post, git push]
