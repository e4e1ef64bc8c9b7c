cmake_minimum_required(VERSION 3.20.6...3.28)

project(ProstatePancreasAI)

# The index's check reads these addresses as text, so they cannot be built from variables.
set(EXTENSION_HOMEPAGE "https://github.com/ProstatePancreasAI/ProstatePancreasAI")
set(EXTENSION_CONTRIBUTORS "The ProstatePancreasAI contributors")
set(EXTENSION_DESCRIPTION "Segment, correct, compare and score the prostate on MRI and the pancreas on CT. For research only.")
set(EXTENSION_ICONURL "https://raw.githubusercontent.com/ProstatePancreasAI/ProstatePancreasAI/main/ProstatePancreasAI/Resources/Icons/ProstatePancreasAI.png")
set(EXTENSION_SCREENSHOTURLS "https://raw.githubusercontent.com/ProstatePancreasAI/ProstatePancreasAI/main/Resources/Screenshots/segment.png")
set(EXTENSION_DEPENDS "NA")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(ProstatePancreasAI)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
