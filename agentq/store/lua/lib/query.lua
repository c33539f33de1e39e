-- Runs a query, which changes nothing.
return function(query, ...)
  return { result = query(...) }
end
