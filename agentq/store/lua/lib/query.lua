-- Runs a script that leaves no record to be saved, such as a query.
return function(query, ...)
  return { result = query(...) }
end
