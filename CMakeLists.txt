cmake_minimum_required(VERSION 3.20.6...3.28)

project(ProstatePancreasAI)

# The index fetches the icon and screenshot by URL, so a packager sets this to where the repository is published.
set(PPAI_REPOSITORY "ProstatePancreasAI/ProstatePancreasAI" CACHE STRING "The owner/name of this repository on GitHub")
set(_raw "https://raw.githubusercontent.com/${PPAI_REPOSITORY}/main")

set(EXTENSION_HOMEPAGE "https://github.com/${PPAI_REPOSITORY}")
set(EXTENSION_CONTRIBUTORS "The ProstatePancreasAI contributors")
set(EXTENSION_DESCRIPTION "Segment, correct, compare and score the prostate on MRI and the pancreas on CT. For research only.")
set(EXTENSION_ICONURL "${_raw}/ProstatePancreasAI/Resources/Icons/ProstatePancreasAI.png")
set(EXTENSION_SCREENSHOTURLS "${_raw}/Resources/Screenshots/segment.png")
set(EXTENSION_DEPENDS "NA")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(ProstatePancreasAI)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
