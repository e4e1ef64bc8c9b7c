set(MODULE_NAME ProstatePancreasAI)

file(GLOB_RECURSE MODULE_SCRIPTS CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" "*.py")
file(GLOB_RECURSE MODULE_RESOURCES CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" "*.png" "*.json" "*.html" "*.onnx")

slicerMacroBuildScriptedModule(
  NAME ${MODULE_NAME}
  SCRIPTS ${MODULE_SCRIPTS}
  RESOURCES ${MODULE_RESOURCES}
  WITH_GENERIC_TESTS
  )

# The macro installs its whole build folder, but takes no files from outside the module's own.
set(_models "${PROJECT_SOURCE_DIR}/models")
file(GLOB_RECURSE _model_files CONFIGURE_DEPENDS RELATIVE "${_models}" "${_models}/*")
foreach(_file IN LISTS _model_files)
  configure_file(
    "${_models}/${_file}"
    "${CMAKE_BINARY_DIR}/${Slicer_QTSCRIPTEDMODULES_LIB_DIR}/prostate_pancreas_ai/shipped_models/${_file}"
    COPYONLY
    )
endforeach()

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT ${MODULE_NAME}.py)
endif()
