# Renames the crate in rustdoc's JSON to $crate. Given names as arguments, keeps only those items at its root.
$ARGS.positional as $names
| .index as $items
| .index[.root | tostring] |= (
    .name = $crate
    | if $names == [] then . else
        .inner.module.items |= (
          map(select($items[tostring].inner.use.name | IN($names[])))
          | if length == ($names | length) then . else error("the release does not export all of \($names)") end
        )
      end
  )
