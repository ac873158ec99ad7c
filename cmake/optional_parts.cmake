# A part that needs another package has an option of three values: ON, OFF, and AUTO, which builds it
# if that package is found. AUTO is true until lacuna_settle_part has looked.

function(lacuna_part_option option is_wanted description)
  set(default OFF)
  if(is_wanted)
    set(default AUTO)
  endif()
  set(${option} ${default} CACHE STRING "${description}")
  set_property(CACHE ${option} PROPERTY STRINGS AUTO ON OFF)
endfunction()

# lacuna_settle_part(<option> <what it needs> <condition>...) makes an option that is true ON or OFF.
function(lacuna_settle_part option needs)
  if(${ARGN})
    set(${option} ON PARENT_SCOPE)
  elseif(${option} STREQUAL "AUTO")
    message(NOTICE "-- ${option} is switched off, because it needs ${needs}.")
    set(${option} OFF PARENT_SCOPE)
  else()
    message(FATAL_ERROR "${option} needs ${needs}. Install that, or pass -D${option}=OFF.")
  endif()
endfunction()
